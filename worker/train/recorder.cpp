#include "worker/train/recorder.hpp"

#include "common/activity.hpp"
#include "common/log.hpp"
#include "worker/train/best.hpp"

namespace lockstep {

Recorder::Recorder(const Config& config, const Timeline& timeline, const TimeLimit& limit, Snapshot snapshot)
    : folder_(config.save_folder),
      best_(config.save_best),
      total_steps_(timeline.total_steps()),
      limit_(limit),
      snapshot_(std::move(snapshot)),
      evaluate_(config.eval_interval, timeline, snapshot_.state.progress),
      save_(config.save_interval, timeline, snapshot_.state.progress),
      print_(config.console_log_interval, timeline, snapshot_.state.progress),
      console_(timeline.total_steps(), timeline.steps_per_epoch()),
      metrics_(folder_.metrics(), snapshot_.state.progress.step, snapshot_.state.owes_evaluation),
      writer_(folder_, config.save_num_checkpoints_to_keep, [this] { metrics_.sync(); }) {
  snapshot_.optimizer_state = {};  // each save brings its own
}

Requests Recorder::due(const Progress& progress) {
  writer_.check();
  const bool late = progress.step < total_steps_ && is_out_of_time();
  if (late) log::info("Stopping for time_limit");
  return {.stop = late, .save = save_.fires(progress), .evaluate = evaluate_.fires(progress)};
}

// A save may have to wait for the one before it.
bool Recorder::is_out_of_time() const {
  return limit_.is_within(2 * (longest_step_ + writer_.longest_seconds()));
}

void Recorder::step(const StepReport& report, const Progress& progress) {
  longest_step_ = std::max(longest_step_, report.seconds);
  metrics_.write_step(report);
  console_.step(report, print_.fires(progress));
}

void Recorder::evaluation(const Progress& progress, const Metrics& metrics) {
  metrics_.write_evaluation(progress.step, metrics);
  console_.evaluation(progress.step, metrics);
  if (auto best = improve(best_, snapshot_.state.best, progress.step, metrics)) snapshot_.state.best = best;
}

std::optional<Snapshot> Recorder::advance(const Progress& progress, OptimizerState state,
                                          bool owes_evaluation) {
  if (progress.step == snapshot_.state.progress.step) return std::nullopt;
  snapshot_.state.owes_evaluation = owes_evaluation;
  snapshot_.state.progress = progress;
  return Snapshot{snapshot_.files, snapshot_.weights, std::move(state), snapshot_.state};
}

void Recorder::save(const Progress& progress, OptimizerState state) {
  auto snapshot = advance(progress, std::move(state), false);
  if (snapshot)
    progress.step == total_steps_ ? writer_.write_now(*snapshot) : writer_.start(std::move(*snapshot));
}

void Recorder::save_to_stop(const Progress& progress, OptimizerState state, bool owes_evaluation) {
  await_save();
  if (const auto snapshot = advance(progress, std::move(state), owes_evaluation))
    writer_.write_now(*snapshot);
}

void Recorder::finish(const Progress& progress) {
  activity::enter("saving", progress.step);
  writer_.wait();
  metrics_.sync();
  snapshot_.state.progress = progress;
  snapshot_.state.owes_evaluation = false;
  if (const auto& best = snapshot_.state.best) {
    log::info("The best {} is {:.4f}, after step {}", best->metric, best->value, best->step);
    if (best->step != progress.step) load_checkpoint(folder_.checkpoint(best->step), snapshot_);
  }
  save_final(folder_, snapshot_);
  log::info("Finished after {} steps. The model is in {}", progress.step, folder_.final_model().string());
}

}  // namespace lockstep
