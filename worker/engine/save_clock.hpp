#pragma once

#include <algorithm>

namespace lockstep {

/// When `save_interval: auto` saves by the clock. Times are seconds since training began.
class SaveClock {
 public:
  bool is_due(double now) const { return now - saved_at_ >= std::max(usual_seconds, cost_ / most_share); }

  /// Any save counts. Training stood still from `began` to `ended`.
  void note_save(double began, double ended) {
    saved_at_ = ended;
    cost_ = ended - began;
  }

 private:
  static constexpr double usual_seconds = 600;
  static constexpr double most_share = 0.03;

  double saved_at_ = 0;
  double cost_ = 0;
};

}  // namespace lockstep
