#include "worker/optim/schedule.hpp"

namespace lockstep {

double Schedule::rate(std::int64_t step) const {
  const auto done = static_cast<double>(step - 1);
  const auto warmup = static_cast<double>(warmup_steps);
  if (done < warmup) return peak * (done / warmup);
  if (config.name == "constant_with_warmup") return peak;
  const double progress = (done - warmup) / (static_cast<double>(total_steps) - warmup);
  return peak * (1 - (1 - config.alpha_f) * progress);
}

}  // namespace lockstep
