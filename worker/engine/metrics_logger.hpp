#pragma once

#include "common/run_status.hpp"
#include "worker/engine/evaluation.hpp"
#include "worker/engine/plan.hpp"
#include "worker/telemetry/console.hpp"
#include "worker/telemetry/metrics_file.hpp"
#include "worker/telemetry/spike_detector.hpp"
#include "worker/trackers/trackers.hpp"

namespace lockstep {

/// Where rank 0's numbers go: metrics.jsonl, the console, the trackers and the report. Unless it is
/// closed, the trackers' run ends as failed.
class MetricsLogger {
 public:
  /// The run folder must be ready.
  MetricsLogger(const RunPlan& plan, int world_size, StatusFile& status);

  void step(const StepReport& report, const Progress& progress, const Metrics& row);
  void evaluation(std::int64_t step, const Scores& scores, const std::string& kind);
  void times(const std::vector<PhaseSeconds>& ranks) { events_.write_times(ranks); }
  Trackers& trackers() { return trackers_; }
  /// Call before a checkpoint is committed.
  void sync() { metrics_.sync(); }

  /// Writes the report. It may wait some seconds for a tracker.
  void close(std::int64_t step, bool finished);

 private:
  const Config& config_;
  StatusFile& status_;
  RunFolder folder_;
  std::vector<std::string> classes_;
  Trigger print_;
  MetricsFile metrics_;
  EventLog events_;
  Trackers trackers_;
  Console console_;
  SpikeDetector spikes_;
};

/// The record of a final/ that is known to be intact.
RunState read_final_state(const RunFolder& folder);

/// Returns the report's path, or warns and returns an empty one.
fs::path try_writing_report(const RunFolder& folder);

}  // namespace lockstep
