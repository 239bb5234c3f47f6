#include "worker/engine/checkpointer.hpp"

#include "common/activity.hpp"
#include "common/log.hpp"
#include "worker/engine/best.hpp"
#include "worker/engine/run_card.hpp"

namespace lockstep {

bool advance(Snapshot& snapshot, StepRecord record) {
  RunState& state = snapshot.state;
  if (record.progress.step == state.progress.step) return false;
  state.owes_evaluation = record.owes_evaluation;
  state.progress = std::move(record.progress);
  state.callbacks = std::move(record.callbacks);
  return true;
}

Checkpointer::Checkpointer(const RunPlan& plan, const TimeLimit& limit, MetricsLogger& logger,
                           CheckpointWriter& writer, Snapshot snapshot)
    : plan_(plan),
      config_(plan.config),
      storage_(*plan.workload.storage),
      best_data_(rows_behind(config_.save_best.metric, config_, plan.workload)),
      folder_(config_.save_folder),
      total_steps_(plan.timeline.total_steps()),
      has_peers_(plan.training.partitioner.world_size > 1),
      limit_(limit),
      logger_(logger),
      writer_(writer),
      snapshot_(std::move(snapshot)),
      evaluate_(config_.eval_interval, plan.timeline, snapshot_.state.progress),
      save_(config_.save_interval.every, plan.timeline, snapshot_.state.progress) {}

Requests Checkpointer::due(const Progress& progress) {
  const bool late = progress.step < total_steps_ && is_out_of_time();
  if (late) log::info("Stopping for time_limit");
  const bool saves = save_.fires(progress) || (config_.save_interval.by_clock && clock_.is_due(seconds()));
  return {.stop = late, .save = saves, .evaluate = evaluate_.fires(progress)};
}

// A save may have to wait for the one before it.
bool Checkpointer::is_out_of_time() const {
  return limit_.is_within(2 * (longest_step_ + writer_.longest_seconds()));
}

void Checkpointer::step(const StepReport& report, const Progress& progress, const Metrics& row) {
  longest_step_ = std::max(longest_step_, report.seconds);
  logger_.step(report, progress, row);
}

bool Checkpointer::evaluation(const Progress& progress, const Scores& scores) {
  logger_.evaluation(progress.step, scores, "eval");
  if (progress.step == 0) return false;  // which has no checkpoint
  const auto best = improve(config_.save_best, snapshot_.state.best, progress.step, scores.row, best_data_);
  if (best) snapshot_.state.best = best;
  return best.has_value();
}

double Checkpointer::seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

void Checkpointer::save(Group& replica, StepRecord record, bool stops) {
  using Timing = CheckpointWriter::Timing;
  const double began = seconds();
  const std::int64_t step = record.progress.step;
  // A step that another rank rescues names the best one, which must be on the disk by then.
  const bool is_best = snapshot_.state.best && snapshot_.state.best->step == step;
  const bool waits = stops || step == total_steps_ || (is_best && has_peers_);
  Snapshot next = snapshot_;  // which a rescue must write again if a lost peer breaks this off
  const bool is_new = advance(next, std::move(record));
  writer_.write(replica, next, !is_new ? Timing::skipped : waits ? Timing::at_once : Timing::background);
  snapshot_.state = std::move(next.state);
  clock_.note_save(began, seconds());
}

void Checkpointer::finish(const Progress& progress) {
  logger_.sync();
  snapshot_.state.progress = progress;
  snapshot_.state.owes_evaluation = false;
  if (const auto& best = snapshot_.state.best) {
    log::info("The best {} is {:.4f}, after step {}", best->metric, best->value, best->step);
    if (best->step != progress.step) load_trained(folder_.checkpoint(best->step), snapshot_);
  }
  // An earlier attempt may have been killed between its last save and this.
  prune_checkpoints(folder_, snapshot_.state, config_.save_num_checkpoints_to_keep);
  storage_.prepare_final(snapshot_);
  snapshot_.card = make_model_card(plan_, snapshot_.state);
  save_final(folder_, snapshot_, config_.save_dtype);
}

}  // namespace lockstep
