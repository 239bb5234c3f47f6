#pragma once

#include "common/run_folder.hpp"

#include "worker/checkpoint/run_state.hpp"
#include "worker/engine/workload.hpp"
#include "worker/telemetry/metrics.hpp"

// The rules of `save_best`.
namespace lockstep {

/// Says which rows a metric is measured on, so that no score is compared with one on others.
std::string rows_behind(const std::string& metric, const Config& config, const Workload& workload);

/// Refuses a metric for save_best or early stopping that evaluations do not report.
void check_watched_metrics(const Config& config, const std::vector<std::string>& reported);

/// What a resumed run keeps of its checkpoint's best: nothing, with a warning, if that is gone or damaged, or
/// was the best by another measure.
std::optional<Best> inherit_best(const BestConfig& config, const std::optional<Best>& saved,
                                 const RunFolder& run, const std::string& data);

/// The new best, if this evaluation beats `best`, which NaN never does. A tie goes to the lower loss, as on
/// few rows a score such as accuracy stops rising long before the model stops improving.
std::optional<Best> improve(const BestConfig& config, const std::optional<Best>& best, std::int64_t step,
                            const Metrics& metrics, const std::string& data);

}  // namespace lockstep
