#pragma once

#include "common/config/config.hpp"

namespace lockstep {

/// What the loss is multiplied by under amp_fp16, so that small gradients do not round to zero. It moves as
/// PyTorch's GradScaler does.
struct LossScale {
  double factor = 1;
  std::int64_t steady_steps = 0;  ///< since it last changed

  /// Halved after a step that overflowed, and doubled after a whole interval without one.
  LossScale after(bool overflowed, const LossScaleConfig& config) const {
    constexpr double largest = 1e30;  // so that it stays an fp32 number when all gradients are zero
    if (overflowed) return {factor / 2, 0};
    if (steady_steps + 1 < config.growth_interval) return {factor, steady_steps + 1};
    return {factor < largest ? factor * 2 : factor, 0};
  }
};

}  // namespace lockstep
