#pragma once

#include "common/files.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {

/// A training row.
Metrics row_of(const StepReport& report);

/// `"name": value, ...`, with the shortest digits that read back as the same double.
std::string format_members(const Metrics& metrics);

/// A line of metrics.jsonl.
std::string format_row(std::int64_t step, const Metrics& row);

/// The step of the last complete row of a metrics.jsonl, or 0.
std::int64_t last_logged_step(const fs::path& path);

/// Adds those of the `lines` that come after the file's last complete row.
void append_missing_rows(const fs::path& path, const std::string& lines);

/// Whether the last row of this metrics.jsonl is a test's.
bool ends_with_test(const fs::path& path);

/// The evaluation of this step in a metrics.jsonl, or its row of another `kind`, without `eval/` before the
/// names. Empty if it has none.
Metrics read_scores(const fs::path& path, std::int64_t step, const std::string& kind = "eval");

/// Visits the complete rows of a metrics.jsonl in order. A null is NaN.
void for_each_row(const fs::path& path, const std::function<void(std::int64_t step, Metrics row)>& visit);

/// metrics.jsonl: one JSON object per step and per evaluation.
class MetricsFile {
 public:
  /// Keeps the rows up to step `last_step`, drops any later or half-written ones, and writes on from there.
  /// With `redoes_evaluation`, that step's own evaluation goes too. Its test always does.
  MetricsFile(const fs::path& path, std::int64_t last_step, bool redoes_evaluation);

  void write(std::int64_t step, const Metrics& row);
  /// Call before a checkpoint is committed, so that no crash keeps it but loses its rows.
  void sync() { file_.sync(); }

 private:
  File file_;
};

}  // namespace lockstep
