#pragma once

#include "worker/engine/checkpointer.hpp"
#include "worker/engine/loss_scaler.hpp"
#include "worker/engine/standby.hpp"
#include "worker/optim/optimizer.hpp"
#include "worker/optim/schedule.hpp"

namespace lockstep {

/// All that changes while one rank trains. The RunPlan has what does not.
struct TrainingRun {
  /// A collective. It refuses what can be known to fail, and loads and writes nothing. The store and the
  /// logger outlive it, for the test of final/.
  TrainingRun(const RunPlan& run_plan, const Process& own_process, ParameterStore& parameter_store,
              std::optional<MetricsLogger>& metrics_logger);
  TrainingRun(const TrainingRun&) = delete;
  TrainingRun& operator=(const TrainingRun&) = delete;

  /// A collective: gives every rank its weights and its optimizer's and callbacks' state. Rank 0 then
  /// prepares the run folder, and gets its logger and its checkpointer. Only it has a `status`.
  void load(const JobHistory& history, std::optional<StatusFile>& status);
  /// Like load(), for a job of one rank that writes nothing.
  void load_to_replay();

  bool is_over() const { return progress.ended_early || progress.step == schedule.total_steps; }
  /// In the step under way, for parameters with that peak rate.
  double rate(double peak) const;

  const RunPlan& plan;
  const Config& config;
  const Process& process;
  Group& group;
  Sharding& sharding;
  const Device& device;

  ParameterStore& store;
  Optimizer optimizer;
  const Schedule schedule;
  const LossScaler scaler;
  Prefetcher batches;
  std::optional<Prefetcher> validation_batches;
  const Evaluator evaluator;
  CallbackList callbacks;
  Snapshot views;                            ///< of the tensors that a checkpoint holds
  std::optional<MetricsLogger>& logger;      ///< only rank 0 has one
  std::optional<CheckpointWriter> writer;    ///< only the ranks of its replica have one
  std::optional<Checkpointer> checkpointer;  ///< only rank 0 has one
  std::optional<Standby> standby;            ///< at most two other ranks have one

  Progress progress;               ///< after the last complete step, and so what a checkpoint would hold
  Progress next;                   ///< what that will be after the step under way
  Requests requests;               ///< what all ranks have agreed to do before the next step
  bool has_final_weights = false;  ///< which may be the best step's, and so belong in no checkpoint
  /// The callbacks', while an evaluation is under way, which a rescued step would do again.
  std::optional<std::map<std::string, std::string>> states_before_evaluation;
  std::chrono::steady_clock::time_point step_began;
  std::chrono::steady_clock::duration
      logging_time{};  ///< of the last step, which the next one reports as its own
};

/// Views of all that a checkpoint holds of this rank's model, and of the `optimizer_state`.
Snapshot view_state(const RunPlan& plan, ParameterStore& store, std::vector<NamedTensor> optimizer_state);

/// On rank 0: fills such a snapshot from the plan's start.
void read_first_state(const RunPlan& plan, Snapshot& snapshot, Loaded which = Loaded::all);

}  // namespace lockstep
