#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace lockstep {

/// What a worker is doing, as its heartbeat reports it.
struct Activity {
  std::string phase;
  std::int64_t step = 0;
  std::int64_t ticks = 0;        ///< rises with any progress
  std::int64_t collectives = 0;  ///< issued so far
  bool waiting = false;          ///< for other ranks
  std::int64_t timed_steps = 0;
  double busy_seconds = 0;  ///< of those steps, without waiting for other ranks
  std::int64_t tokens = 0;  ///< this rank's, in those steps
  std::int64_t saved_step = 0;
};

/// This process's activity. Like the log, it is a sink that any code on any thread may write to.
namespace activity {

/// Notes that work is moving, however slowly. Call it in any loop that may outlast --hang-timeout.
void tick();
/// `phase` must be a literal. Step 0 is the time before training.
void enter(const char* phase, std::int64_t step = 0);
/// Has enter() call `observer`, in place of any before it.
void observe_phases(std::function<void(const char* phase, std::int64_t step)> observer);
/// The time in each phase that has been left since the clock was restarted.
std::map<std::string, double> phase_seconds();
void restart_phase_clock();
void count_collective();
void count_step(double busy_seconds, std::int64_t tokens);
void note_checkpoint(std::int64_t step);

/// Marks a wait for other ranks.
class Waiting {
 public:
  Waiting();
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;
  ~Waiting();
};

/// The launcher knows that some rank is lost, so no wait for the others can end.
void abandon();
bool is_abandoned();

/// While one lives, is_abandoned() says no. It is for waits for ranks that are known to be alive.
class Patience {
 public:
  Patience();
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;
  ~Patience();
};

Activity current();

}  // namespace activity
}  // namespace lockstep
