#include "worker/train/recorder.hpp"

#include "common/log.hpp"

namespace lockstep {

Recorder::Recorder(const Config& config, const Timeline& timeline, Snapshot snapshot)
    : folder_(config.save_folder),
      checkpoints_to_keep_(config.save_num_checkpoints_to_keep),
      snapshot_(std::move(snapshot)),
      evaluate_(config.eval_interval, timeline, snapshot_.state.progress),
      save_(config.save_interval, timeline, snapshot_.state.progress),
      print_(config.console_log_interval, timeline, snapshot_.state.progress),
      console_(timeline.total_steps(), timeline.steps_per_epoch()),
      metrics_(folder_.metrics(), snapshot_.state.progress.step) {}

Requests Recorder::due(const Progress& progress) {
  return {.save = save_.fires(progress), .evaluate = evaluate_.fires(progress)};
}

void Recorder::step(const StepReport& report, const Progress& progress) {
  metrics_.write_step(report);
  console_.step(report, print_.fires(progress));
}

void Recorder::evaluation(const Progress& progress, const Metrics& metrics) {
  metrics_.write_evaluation(progress.step, metrics);
  console_.evaluation(progress.step, metrics);
}

void Recorder::save(const Progress& progress, bool owes_evaluation) {
  if (progress.step == snapshot_.state.progress.step) return;  // the checkpoint that the run started from
  metrics_.sync();
  snapshot_.state.owes_evaluation = owes_evaluation;
  snapshot_.state.progress = progress;
  save_checkpoint(folder_, snapshot_, checkpoints_to_keep_);
  log::info("Saved {}", folder_.checkpoint(progress.step).string());
}

void Recorder::finish(const Progress& progress) {
  metrics_.sync();
  snapshot_.state.progress = progress;
  snapshot_.state.owes_evaluation = false;
  save_final(folder_, snapshot_);
  log::info("Finished after {} steps. The model is in {}", progress.step, folder_.final_model().string());
}

}  // namespace lockstep
