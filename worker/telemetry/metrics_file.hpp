#pragma once

#include "common/files.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {

/// metrics.jsonl: one JSON object per step and per evaluation.
class MetricsFile {
 public:
  /// Keeps the rows up to step `last_step`, drops any later or half-written ones, and writes on from there.
  /// With `redoes_evaluation`, that step's own evaluation goes too.
  MetricsFile(const fs::path& path, std::int64_t last_step, bool redoes_evaluation);

  void write_step(const StepReport& report);
  /// The names get the prefix `eval/`.
  void write_evaluation(std::int64_t step, const Metrics& metrics);
  /// Call before a checkpoint is committed, so that no crash keeps it but loses its rows.
  void sync() { file_.sync(); }

 private:
  void write(std::int64_t step, const std::string& prefix, const Metrics& metrics);

  File file_;
};

}  // namespace lockstep
