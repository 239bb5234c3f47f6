#pragma once

#include "worker/telemetry/metrics.hpp"

namespace lockstep {

/// The lines that a person watches.
class Console {
 public:
  Console(std::int64_t total_steps, std::int64_t steps_per_epoch)
      : total_steps_(total_steps), steps_per_epoch_(steps_per_epoch) {}

  /// Counts the step, and prints it if `due` or if it is the first. A line has that step's loss, norm and
  /// rate, and the speed since the line before.
  void step(const StepReport& report, bool due);
  void evaluation(std::int64_t step, const Metrics& metrics) const;

 private:
  struct Window {
    double steps = 0;
    double samples = 0;
    double tokens = 0;
    double seconds = 0;
  };

  std::int64_t total_steps_;
  std::int64_t steps_per_epoch_;
  Window window_;
  bool first_ = true;
};

}  // namespace lockstep
