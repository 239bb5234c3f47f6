#pragma once

#include "worker/checkpoint/checkpoint_writer.hpp"
#include "worker/engine/metrics_logger.hpp"
#include "worker/engine/plan.hpp"
#include "worker/engine/save_clock.hpp"
#include "worker/engine/time_limit.hpp"

namespace lockstep {

/// What a checkpoint holds beside the model.
struct TrainingState {
  OptimizerState optimizer;
  std::map<std::string, std::string> callbacks;
};

/// Moves the record of `last` to this step, and returns what to write. Nothing if it is there already.
std::optional<Snapshot> advance(Snapshot& last, const Progress& progress, TrainingState state,
                                bool owes_evaluation);

/// Rank 0's side of training: the clock, the intervals and the saved models.
class Checkpointer {
 public:
  /// For a run that is at the snapshot's progress.
  Checkpointer(const RunPlan& plan, const TimeLimit& limit, MetricsLogger& logger, Snapshot snapshot);

  /// Whether the run starts at a step whose evaluation was cut short.
  bool owes_evaluation() const { return snapshot_.state.owes_evaluation; }

  /// What the intervals and the time limit ask for at the end of this step. Call once per step.
  Requests due(const Progress& progress);
  /// Whether another step and a save might pass the time limit.
  bool is_out_of_time() const;

  void step(const StepReport& report, const Progress& progress, const Metrics& row);
  /// Returns whether it is the best so far.
  bool evaluation(const Progress& progress, const Scores& scores);
  /// Waits until the last checkpoint is on the disk.
  void begin_save();
  /// In the background.
  void save(const Progress& progress, TrainingState state);
  /// Returns once the checkpoint is on the disk.
  void save_to_stop(const Progress& progress, TrainingState state, bool owes_evaluation);
  /// Writes final/.
  void finish(const Progress& progress);

 private:
  double seconds() const;

  const Config& config_;
  ModelStorage& storage_;
  std::string best_data_;
  RunFolder folder_;
  std::int64_t total_steps_;
  bool has_peers_;
  TimeLimit limit_;
  double longest_step_ = 0;
  MetricsLogger& logger_;
  Snapshot snapshot_;
  Trigger evaluate_;
  Trigger save_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  SaveClock clock_;
  double save_began_ = 0;
  CheckpointWriter writer_;
};

}  // namespace lockstep
