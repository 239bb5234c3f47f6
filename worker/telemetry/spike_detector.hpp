#pragma once

#include <deque>

#include "worker/telemetry/metrics.hpp"

namespace lockstep {

/// Finds steps whose loss is far above those just before them.
class SpikeDetector {
 public:
  /// Call for each step. For a spike it returns the median loss of the steps before.
  std::optional<double> judge(const StepReport& report);

 private:
  std::deque<double> losses_;
  std::int64_t last_spike_ = 0;
};

}  // namespace lockstep
