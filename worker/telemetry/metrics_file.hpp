#pragma once

#include "common/files.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {

/// metrics.jsonl: one JSON object per step and per evaluation.
class MetricsFile {
 public:
  /// Keeps the rows up to step `last_step`, drops any later or half-written ones, and writes on from there.
  MetricsFile(const fs::path& path, std::int64_t last_step);

  /// Whether the last row that was kept is an evaluation's.
  bool began_after_evaluation() const { return began_after_evaluation_; }

  void write_step(const StepReport& report);
  /// The names get the prefix `eval/`.
  void write_evaluation(std::int64_t step, const Metrics& metrics);
  /// Call before a checkpoint is committed, so that no crash keeps it but loses its rows.
  void sync() { file_.sync(); }

 private:
  void write(std::int64_t step, const std::string& prefix, const Metrics& metrics);

  File file_;
  bool began_after_evaluation_ = false;
};

}  // namespace lockstep
