#pragma once

#include "worker/checkpoint/checkpoint_writer.hpp"
#include "worker/telemetry/console.hpp"
#include "worker/telemetry/metrics_file.hpp"
#include "worker/train/signals.hpp"
#include "worker/train/time_limit.hpp"
#include "worker/train/timeline.hpp"

namespace lockstep {

/// The leader's side of a run: the clock, the intervals, the console, metrics.jsonl and the saved models.
class Recorder {
 public:
  /// For a run that is at the snapshot's progress.
  Recorder(const Config& config, const Timeline& timeline, const TimeLimit& limit, Snapshot snapshot);

  /// Whether the run starts at a step whose evaluation was cut short.
  bool owes_evaluation() const { return snapshot_.state.owes_evaluation; }

  /// What the intervals and the time limit ask for at the end of this step. Call once per step.
  Requests due(const Progress& progress);
  /// Whether another step and a save might pass the time limit.
  bool is_out_of_time() const;

  void step(const StepReport& report, const Progress& progress);
  void evaluation(const Progress& progress, const Metrics& metrics);
  /// Whether this step's evaluation is the best so far.
  bool is_best(const Progress& progress) const {
    return snapshot_.state.best && snapshot_.state.best->step == progress.step;
  }
  /// Until the last checkpoint is on the disk.
  void await_save() { writer_.wait(); }
  /// In the background.
  void save(const Progress& progress, OptimizerState state);
  /// Returns once the checkpoint is on the disk.
  void save_to_stop(const Progress& progress, OptimizerState state, bool owes_evaluation);
  /// Writes final/.
  void finish(const Progress& progress);

 private:
  /// Moves the snapshot's record to this step, and returns what to write. Nothing if that is saved already.
  std::optional<Snapshot> advance(const Progress& progress, OptimizerState state, bool owes_evaluation);

  RunFolder folder_;
  BestConfig best_;
  std::int64_t total_steps_;
  TimeLimit limit_;
  double longest_step_ = 0;
  Snapshot snapshot_;
  Trigger evaluate_;
  Trigger save_;
  Trigger print_;
  Console console_;
  MetricsFile metrics_;
  CheckpointWriter writer_;
};

}  // namespace lockstep
