#include "worker/telemetry/advice.hpp"

#include <spdlog/fmt/fmt.h>

namespace lockstep {
namespace {

/// A run folder refuses another rate.
constexpr const char* in_new_folder = "and another save_folder";

std::string rate_times(double factor, const Config& config) {
  return fmt::format("optimizer.lr={:.2g}", factor * config.optimizer.lr);
}

std::string longer_and_faster(const Config& config) {
  const Time longer{3 * config.max_duration.value, config.max_duration.unit};
  return fmt::format("Try a longer run at a higher rate, such as max_duration={} {}, {}.", to_string(longer),
                     rate_times(3, config), in_new_folder);
}

}  // namespace

std::vector<std::string> advise(const Assessment& assessment, const Config& config) {
  const std::string& metric = assessment.metric;
  switch (assessment.finding) {
    case Assessment::Finding::none:
      break;
    case Assessment::Finding::worse:
      return {
          fmt::format("The model is worse than before training, by {}.", metric),
          assessment.better_step > 0
              ? fmt::format(
                    "It was better after step {}. Try a shorter max_duration or save_best.metric={}, {}.",
                    assessment.better_step, metric, in_new_folder)
              : fmt::format("Try a lower rate, such as {}, {}. Check too that the evaluation rows are like "
                            "the training rows.",
                            rate_times(0.2, config), in_new_folder)};
    case Assessment::Finding::unchanged:
      return {fmt::format("The model is no better than before training, by {}.", metric),
              longer_and_faster(config)};
    case Assessment::Finding::still_improving:
      return {fmt::format("The model was still improving fast when the run ended, by {}.", metric),
              longer_and_faster(config)};
  }
  return {};
}

}  // namespace lockstep
