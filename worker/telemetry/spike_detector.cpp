#include "worker/telemetry/spike_detector.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr std::size_t spike_window = 50;
constexpr std::size_t least_steps_before_spike = 20;
constexpr std::int64_t steps_between_lone_spikes = 10;
/// Summed over the batch: about what one sample adds whose label was given a chance of one in seven.
constexpr double least_spike_excess = 2;

}  // namespace

// The window's maximum measures its noise. A lone spike stays out of it, so as not to hide the next. The
// second of two goes in, so that a run which diverges is reported seldom.
std::optional<double> SpikeDetector::judge(const StepReport& report) {
  std::optional<double> usual;
  if (losses_.size() >= least_steps_before_spike) {
    std::vector<double> before(losses_.begin(), losses_.end());
    std::ranges::sort(before);
    const double median = before[before.size() / 2];
    const double excess = report.loss - median;
    if (excess > 2 * (before.back() - median) &&
        excess * static_cast<double>(report.samples) > least_spike_excess)
      usual = median;
  }
  if (!usual || report.step < last_spike_ + steps_between_lone_spikes) losses_.push_back(report.loss);
  if (losses_.size() > spike_window) losses_.pop_front();
  if (usual) last_spike_ = report.step;
  return usual;
}

}  // namespace lockstep
