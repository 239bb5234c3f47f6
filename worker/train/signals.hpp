#pragma once

namespace lockstep {

/// What any rank may ask all ranks to do after a step.
struct Requests {
  bool stop = false;
  bool save = false;
  bool evaluate = false;

  Requests& operator|=(const Requests& other) {
    return *this = {stop || other.stop, save || other.save, evaluate || other.evaluate};
  }
};

/// From here on, SIGTERM, SIGHUP, SIGINT and SIGUSR2 ask to save and stop, and SIGUSR1 to save. A second
/// SIGINT ends the process. Before this there is nothing to save, and the first four have their usual effect.
void turn_signals_into_requests();

/// What signals have asked for since the last call. A request to stop stands.
Requests take_signal_requests();

bool is_stop_requested();

}  // namespace lockstep
