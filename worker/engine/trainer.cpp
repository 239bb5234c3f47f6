#include "worker/engine/trainer.hpp"

#include <bit>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "worker/engine/replicas.hpp"
#include "worker/engine/step.hpp"

namespace lockstep {
namespace {

/// If the optimizer is sharded it is a collective, and only rank 0 gets tensors.
TrainingState state_to_save(TrainingRun& run) {
  activity::enter("saving", run.progress.step);
  if (run.checkpointer) run.checkpointer->begin_save();  // so that there is never a second copy
  const std::vector<at::Tensor> whole = run.store.gather_state(run.optimizer.state().all());
  return {{run.optimizer.state().name(whole), /*is_copy=*/!run.store.is_whole_on_each_rank()},
          run.states_before_evaluation ? *run.states_before_evaluation : run.callbacks.states()};
}

/// Returns false if a stop cut it short.
bool evaluate(TrainingRun& run) {
  const auto must_stop = [&] {
    return is_stop_requested() || (run.checkpointer && run.checkpointer->is_out_of_time());
  };
  run.states_before_evaluation = run.callbacks.states();
  const auto scores = run.evaluator.run(run.callbacks, run.progress.adapted.micro_batch_tokens, must_stop);
  if (scores) {
    const bool is_best = run.checkpointer && run.checkpointer->evaluation(run.progress, *scores);
    if (run.standby) run.standby->evaluation(run.progress.step, *scores);
    run.requests |= run.callbacks.vote({.save = is_best});
  }
  run.states_before_evaluation.reset();
  return scores.has_value();
}

/// Does what the ranks have agreed on. An early end fires the intervals as the last step does. Returns false
/// if the run is to stop unfinished.
bool evaluate_and_save(TrainingRun& run) {
  Requests& requests = run.requests;
  requests.evaluate =
      run.evaluator.has_sets() && (requests.evaluate || (requests.finish && run.config.eval_interval));
  const bool cut_short = requests.evaluate && !evaluate(run);
  requests.evaluate = cut_short;
  if (requests.finish && !run.is_over()) run.progress.ended_early = true;
  const bool stopping = cut_short || (requests.stop && !run.is_over());
  if (!stopping && !requests.save && !(requests.finish && run.config.save_interval.every)) return true;

  run.callbacks.fire(Event::before_save);
  TrainingState state = state_to_save(run);
  compare_replicas(run);
  compare_callback_states(run);
  if (run.checkpointer) {
    stopping ? run.checkpointer->save_to_stop(run.progress, std::move(state), cut_short)
             : run.checkpointer->save(run.progress, std::move(state));
  }
  run.callbacks.fire(Event::after_save);
  return !stopping;
}

void take_step(TrainingRun& run) {
  begin_step(run);
  Status status = agree(run, run_passes(run));
  while (status.out_of_memory > 0) {
    shrink_micro_batches(run, status);
    status = agree(run, run_passes(run), status.requests);
  }
  update_weights(run, status);
  end_step(run, status);
}

/// Returns false if the run stops unfinished.
bool run_steps(TrainingRun& run) {
  for (std::uint64_t taken = 1; evaluate_and_save(run); ++taken) {
    if (run.is_over()) return true;
    take_step(run);
    if (std::has_single_bit(taken)) compare_callback_states(run);  // seldom, as a state may be large
  }
  return false;
}

/// Saves the last complete step of a job that fails, so that the steps since the last checkpoint are not
/// lost.
void rescue(TrainingRun& run) {
  if (!run.store.is_whole_on_each_rank()) return;
  if (run.requests.finish && !run.is_over()) run.progress.ended_early = true;
  const bool owes_evaluation = run.requests.evaluate && run.evaluator.has_sets();
  try {
    if (run.checkpointer) {
      run.checkpointer->save_to_stop(run.progress, state_to_save(run), owes_evaluation);
    } else if (run.standby && !run.group.is_rank_zero_alive()) {
      run.standby->save(run.progress, state_to_save(run), owes_evaluation);
    }
  } catch (const std::runtime_error& failure) {
    log::warning("{}", failure.what());
  }
}

void start_training(TrainingRun& run) {
  // A checkpoint may come from a device with more memory.
  std::int64_t& tokens = run.progress.adapted.micro_batch_tokens;
  const std::int64_t most_tokens = BatchPartitioner::most_auto_tokens(run.device.gpu() != nullptr);
  if (tokens == 0 || tokens > most_tokens) tokens = most_tokens;
  run.scaler.start(run.progress.adapted);
  run.callbacks.move_to(run.progress);
  run.callbacks.fire(Event::training_start);
}

}  // namespace

bool train(TrainingRun& run) {
  turn_signals_into_requests();
  run.requests = {.evaluate = run.group.any(run.checkpointer && run.checkpointer->owes_evaluation())};
  if (run.progress.step == 0) run.requests.evaluate = run.config.eval_on_start;
  start_training(run);
  try {
    const bool completed = run_steps(run);
    run.callbacks.fire(Event::training_end);
    if (completed) compare_replicas(run);
    if (completed && run.checkpointer) {
      run.checkpointer->finish(run.progress);
      run.checkpointer.reset();  // its weights are final/'s now, and no checkpoint's
    }
    run.group.barrier();  // so that a rank stands by until rank 0 has written all
    return completed;
  } catch (const LostPeer&) {
    rescue(run);
    throw;
  } catch (const OutOfMemory&) {
    rescue(run);
    throw;
  }
}

void replay(TrainingRun& run, std::int64_t step) {
  start_training(run);
  while (run.progress.step < step) take_step(run);
}

}  // namespace lockstep
