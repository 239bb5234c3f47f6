#include "worker/callbacks/callbacks.hpp"

#include "worker/engine/best.hpp"

namespace lockstep {
namespace {

void add_users_callbacks(TrainingRun& run) {
  for (int place = 0; const auto& callback : run.plan.workload.callbacks)
    run.callbacks.add(std::to_string(place++), callback, /*heard_after_steps=*/true);
}

}  // namespace

void add_callbacks(TrainingRun& run) {
  const Config& config = run.config;
  CallbackList& callbacks = run.callbacks;
  if (config.model.lisa.enabled) callbacks.add("", make_lisa(run));
  if (run.group.is_rank_zero()) {
    add_step_monitors(run);
    if (config.profile.enabled) callbacks.add("", make_profile(run));
  }
  if (run.sharding.is_in_first_replica()) {
    callbacks.add("", make_histograms(run));
    if (config.callbacks.optimizer_monitor) callbacks.add("", make_optimizer_monitor(run));
  }
  if (const EarlyStoppingConfig& stopping = config.callbacks.early_stopping; stopping.enabled) {
    callbacks.add("early_stopping",
                  make_early_stopping(stopping, rows_behind(stopping.monitor, config, run.plan.workload)));
  }
  callbacks.add("", make_phase_times(run));
  add_users_callbacks(run);
}

void add_training_callbacks(TrainingRun& run) {
  if (run.config.model.lisa.enabled) run.callbacks.add("", make_lisa(run));
  add_users_callbacks(run);
}

}  // namespace lockstep
