#pragma once

#include "worker/checkpoint/snapshot.hpp"
#include "worker/telemetry/console.hpp"
#include "worker/telemetry/metrics_file.hpp"
#include "worker/train/signals.hpp"
#include "worker/train/timeline.hpp"

namespace lockstep {

/// The leader's side of a run: the intervals, the console, metrics.jsonl and the saved models.
class Recorder {
 public:
  /// For a run that is at the snapshot's progress.
  Recorder(const Config& config, const Timeline& timeline, Snapshot snapshot);

  /// Whether the run starts at a step whose evaluation was cut short.
  bool owes_evaluation() const {
    return snapshot_.state.owes_evaluation && !metrics_.began_after_evaluation();
  }

  /// What the intervals ask for at the end of this step. Call once per step.
  Requests due(const Progress& progress);

  void step(const StepReport& report, const Progress& progress);
  void evaluation(const Progress& progress, const Metrics& metrics);
  void save(const Progress& progress, bool owes_evaluation);
  void finish(const Progress& progress);

 private:
  RunFolder folder_;
  std::int64_t checkpoints_to_keep_;
  Snapshot snapshot_;
  Trigger evaluate_;
  Trigger save_;
  Trigger print_;
  Console console_;
  MetricsFile metrics_;
};

}  // namespace lockstep
