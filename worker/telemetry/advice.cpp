#include "worker/telemetry/advice.hpp"

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"

namespace lockstep {
namespace {

/// A run folder refuses another rate.
constexpr const char* in_new_folder = "and another save_folder";
constexpr std::int64_t few_rows = 30;

std::string rate_times(double factor, const Config& config) {
  return fmt::format("optimizer.lr={:.2g}", factor * config.optimizer.lr);
}

std::string longer_and_faster(const Config& config) {
  const Time longer{3 * config.max_duration.value, config.max_duration.unit};
  return fmt::format("Try a longer run at a higher rate, such as max_duration={} {}, {}.", to_string(longer),
                     rate_times(3, config), in_new_folder);
}

/// For a run that has gained nothing. Unless its loss has risen, the curves do not tell which way to go.
std::string other_rate(const Assessment& assessment, const Config& config) {
  const std::string advice =
      assessment.has_diverged || assessment.changes.back().is_worse
          ? fmt::format("The loss rose. Try a lower rate, such as {}", rate_times(0.1, config))
          : fmt::format("The rate may be too low or too high. Try {} or {}", rate_times(10, config),
                        rate_times(0.1, config));
  return fmt::format("{}, {}. Check too that the evaluation rows are like the training rows.", advice,
                     in_new_folder);
}

}  // namespace

std::vector<std::string> advise(const Assessment& assessment, const Config& config) {
  const std::string& metric = assessment.metric;
  switch (assessment.finding) {
    case Assessment::Finding::none:
      break;
    case Assessment::Finding::worse:
      return {fmt::format("The model is worse than before training, by {}.", metric),
              assessment.better_step > 0
                  ? fmt::format(
                        "It was better after step {}. Try a shorter max_duration or save_best.metric={}, {}.",
                        assessment.better_step, metric, in_new_folder)
                  : other_rate(assessment, config)};
    case Assessment::Finding::unchanged:
      return {fmt::format("The model is hardly better than before training, by {}.", metric),
              other_rate(assessment, config)};
    case Assessment::Finding::guessing:
      return {fmt::format("The model may be no better than guessing, by {}.", metric),
              assessment.rows < few_rows
                  ? fmt::format("An evaluation of {} is too small to tell. Give it more, from every class.",
                                counted(assessment.rows, "row"))
                  : "Check that the labels follow from the texts, and that the evaluation rows have several "
                    "classes. If one class is rare, try loss.class_weights=balanced."};
    case Assessment::Finding::still_improving:
      return {fmt::format("The model was still improving fast when the run ended, by {}.", metric),
              longer_and_faster(config)};
  }
  return {};
}

}  // namespace lockstep
