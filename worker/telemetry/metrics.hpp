#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/metrics.hpp"

namespace lockstep {

/// Adds `metrics` to `all`, with `prefix` before each name.
inline void add_metrics(Metrics& all, const std::string& prefix, const Metrics& metrics) {
  for (const auto& [name, value] : metrics) all.push_back({prefix + name, value});
}

/// The value of that name, if there is one.
inline std::optional<double> find_metric(const Metrics& metrics, const std::string& name) {
  for (const Metric& metric : metrics) {
    if (metric.name == name) return metric.value;
  }
  return std::nullopt;
}

inline std::vector<std::string> names_in(const Metrics& metrics) {
  std::vector<std::string> names(metrics.size());
  std::ranges::transform(metrics, names.begin(), &Metric::name);
  return names;
}

/// What one optimizer step did, for the whole global batch.
struct StepReport {
  std::int64_t step = 0;
  double loss = 0;           ///< before the update
  double gradient_norm = 0;  ///< before clipping
  double rate = 0;
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  double seconds = 0;                  ///< since the step before ended, less evaluation and saving
  std::optional<double> loss_scale{};  ///< that this step used
};

}  // namespace lockstep
