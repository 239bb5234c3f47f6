#include "worker/engine/best.hpp"

#include <algorithm>
#include <cmath>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/main_metric.hpp"
#include "common/text.hpp"

namespace lockstep {

void check_watched_metrics(const Config& config, const std::vector<std::string>& reported) {
  const auto check = [&](const char* key, const std::string& metric) {
    if (metric.empty() || std::ranges::count(reported, metric) > 0) return;
    const std::span first = std::span(reported).first(std::min<std::size_t>(reported.size(), 20));
    throw InputError("{} is '{}', but this task reports {}{}", key, metric,
                     reported.empty() ? "no evaluation" : join(first),
                     first.size() < reported.size() ? ", ..." : "");
  };
  check("save_best.metric", config.save_best.metric);
  const EarlyStoppingConfig& stopping = config.callbacks.early_stopping;
  if (stopping.enabled) check("callbacks.early_stopping.monitor", stopping.monitor);
}

std::string rows_behind(const std::string& metric, const Config& config, const Workload& workload) {
  for (const NamedData& set : workload.data.eval) {
    if (!set.name.empty() && !metric.starts_with("eval/" + set.name + "/")) continue;
    return fmt::format("{} {} {}", count_samples(*set.data), set.data->fingerprint(),
                       config.eval_subset_num_batches);
  }
  return {};
}

std::optional<Best> inherit_best(const BestConfig& config, const std::optional<Best>& saved,
                                 const RunFolder& run, const std::string& data) {
  if (!saved) return std::nullopt;
  const fs::path folder = run.checkpoint(saved->step);
  if (saved->metric != config.metric || saved->mode != name_of(mode_of(config.metric, config.mode))) {
    log::warning("save_best has changed, so {} no longer counts as the best", folder.string());
    return std::nullopt;
  }
  if (saved->data != data) {
    log::warning("the evaluation data has changed, so {} no longer counts as the best", folder.string());
    return std::nullopt;
  }
  const Inspection found = inspect(folder / file_names::checkpoint_state);
  if (found.state) return saved;
  log::warning("the best checkpoint {} is lost, as {}; save_best starts anew", folder.string(), found.damage);
  return std::nullopt;
}

std::optional<Best> improve(const BestConfig& config, const std::optional<Best>& best, std::int64_t step,
                            const Metrics& metrics, const std::string& data) {
  const double value = find_metric(metrics, config.metric).value_or(NAN);
  if (!std::isfinite(value)) return std::nullopt;
  const MainMetric main = main_metric(names_in(metrics), config.metric, config.mode);
  std::optional<double> loss = find_metric(metrics, main.loss());
  if (loss && !std::isfinite(*loss)) loss.reset();
  if (best) {
    const bool wins_tie = value == best->value && loss && best->loss && *loss < *best->loss;
    if (!wins_tie && (main.mode == MetricMode::max ? value <= best->value : value >= best->value))
      return std::nullopt;
  }
  return Best{step, config.metric, std::string(name_of(main.mode)), value, data, loss};
}

}  // namespace lockstep
