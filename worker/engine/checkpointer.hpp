#pragma once

#include "worker/checkpoint/checkpoint_writer.hpp"
#include "worker/engine/metrics_logger.hpp"
#include "worker/engine/plan.hpp"
#include "worker/engine/save_clock.hpp"
#include "worker/engine/time_limit.hpp"

namespace lockstep {

/// What a checkpoint records of a step, beside the tensors.
struct StepRecord {
  Progress progress;
  std::map<std::string, std::string> callbacks;  ///< their states
  bool owes_evaluation = false;
};

/// Moves a snapshot's record to that step. Returns false if it is there already.
bool advance(Snapshot& snapshot, StepRecord record);

/// Rank 0's side of training: the clock, the intervals and the saved models.
class Checkpointer {
 public:
  /// For a run that is at the snapshot's progress.
  Checkpointer(const RunPlan& plan, const TimeLimit& limit, MetricsLogger& logger, CheckpointWriter& writer,
               Snapshot snapshot);

  /// Whether the run starts at a step whose evaluation was cut short.
  bool owes_evaluation() const { return snapshot_.state.owes_evaluation; }

  /// What the intervals and the time limit ask for at the end of this step. Call once per step.
  Requests due(const Progress& progress);
  /// Whether another step and a save might pass the time limit.
  bool is_out_of_time() const;

  void step(const StepReport& report, const Progress& progress, const Metrics& row);
  /// Returns whether it is the best so far.
  bool evaluation(const Progress& progress, const Scores& scores);
  /// Rank 0's call of CheckpointWriter::write(). Unless the run `stops`, the write may go on in the
  /// background.
  void save(Group& replica, StepRecord record, bool stops);
  /// Writes final/, once the last checkpoint is on the disk.
  void finish(const Progress& progress);

 private:
  double seconds() const;

  const RunPlan& plan_;
  const Config& config_;
  ModelStorage& storage_;
  std::string best_data_;
  RunFolder folder_;
  std::int64_t total_steps_;
  bool has_peers_;
  TimeLimit limit_;
  double longest_step_ = 0;
  MetricsLogger& logger_;
  CheckpointWriter& writer_;
  Snapshot snapshot_;
  Trigger evaluate_;
  Trigger save_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  SaveClock clock_;
};

}  // namespace lockstep
