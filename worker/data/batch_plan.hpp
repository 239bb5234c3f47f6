#pragma once

#include <cstdint>
#include <vector>

namespace lockstep {

struct PlanOptions {
  std::int64_t rows = 0;
  std::int64_t batch_size = 0;
  std::int64_t seed = 0;
  bool shuffle = false;
  bool drop_last = false;
};

/// Which rows make up each step's global batch: a pure function of the seed and the step, which takes no
/// memory per row and no time per step already taken.
class BatchPlan {
 public:
  explicit BatchPlan(const PlanOptions& options);

  std::int64_t steps_per_epoch() const { return steps_per_epoch_; }

  /// Steps count from 1, on through the epochs.
  std::vector<std::int64_t> rows_of(std::int64_t step) const;

 private:
  PlanOptions options_;
  std::int64_t steps_per_epoch_;
};

}  // namespace lockstep
