#include "worker/engine/trainer.hpp"

#include <bit>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "worker/engine/memory_plan.hpp"
#include "worker/engine/replicas.hpp"
#include "worker/engine/step.hpp"

namespace lockstep {
namespace {

StepRecord record_step(const TrainingRun& run, bool owes_evaluation) {
  return {run.progress, run.states_before_evaluation ? *run.states_before_evaluation : run.callbacks.states(),
          owes_evaluation};
}

/// A collective of the ranks of a `replica`, of which only the first replica's do anything.
void save_step(TrainingRun& run, Group& replica, bool stops, bool owes_evaluation) {
  activity::enter("saving", run.progress.step);
  if (run.checkpointer) {
    run.checkpointer->save(replica, record_step(run, owes_evaluation), stops);
  } else if (run.writer) {
    run.writer->write(replica, run.views, {});
  }
}

/// Returns false if a stop cut it short.
bool evaluate(TrainingRun& run) {
  const auto must_stop = [&] {
    return is_stop_requested() || (run.checkpointer && run.checkpointer->is_out_of_time());
  };
  run.states_before_evaluation = run.callbacks.states();
  const auto scores =
      run.evaluator.run(run.store, run.callbacks, run.progress.adapted.micro_batch_tokens, must_stop);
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
  activity::enter("saving", run.progress.step);
  compare_replicas(run);
  compare_callback_states(run);
  run.sharding.do_together([&] { save_step(run, run.sharding.shards(), stopping, cut_short); });
  run.callbacks.fire(Event::after_save);
  return !stopping;
}

void take_step(TrainingRun& run) {
  begin_step(run);
  Status status = agree(run, run_passes(run));
  while (status.out_of_memory > 0) {
    // All ranks know of it, so shards can be saved too. The run can go on from here with other settings.
    if (status.stuck > 0 && run.sharding.is_split()) {
      save_step(run, run.sharding.shards(), /*stops=*/true, /*owes_evaluation=*/false);
      run.group.barrier();
    }
    shrink_micro_batches(run, status);
    status = agree(run, run_passes(run), status.requests);
  }
  require_finite(run, status);
  run.sharding.do_together([&] {
    update_weights(run, status);
    end_step(run, status);
  });
  run.requests |= run.callbacks.vote_after_step();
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
  if (run.has_final_weights) return;
  if (run.requests.finish && !run.is_over()) run.progress.ended_early = true;
  const bool owes_evaluation = run.requests.evaluate && run.evaluator.has_sets();
  const auto save = [&](Group& replica) {
    save_step(run, replica, /*stops=*/true, owes_evaluation);
    if (run.sharding.is_in_first_replica()) return;
    // A rank 0 that is alive may still have lost another rank of its replica.
    run.store.sharded().serve_during(replica, [&] {
      if (run.standby && (run.sharding.is_split() || !run.group.is_rank_zero_alive()))
        run.standby->save(record_step(run, owes_evaluation));
    });
  };
  try {
    run.sharding.is_split() ? run.sharding.rescue_together(save) : save(run.sharding.shards());
  } catch (const std::runtime_error& failure) {
    log::warning("{}", failure.what());
  }
}

/// A collective: writes final/.
void finish(TrainingRun& run) {
  compare_replicas(run);
  activity::enter("saving", run.progress.step);
  if (run.writer) run.writer->wait(run.sharding.shards());
  run.has_final_weights = run.sharding.is_in_first_replica();
  run.store.on_rank_zero([&] { run.checkpointer->finish(run.progress); });
}

void start_training(TrainingRun& run) {
  // A checkpoint may come from a device with more memory.
  std::int64_t& tokens = run.progress.adapted.micro_batch_tokens;
  const std::int64_t most_tokens =
      first_micro_batch_tokens(run.plan.workload.cost, run.device.execution(), run.device.gpu() != nullptr);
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
    if (completed) finish(run);
    run.group.barrier();  // so that a rank stands by until rank 0 has written all
    return completed;
  } catch (const LostPeer&) {
    rescue(run);
    throw;
  } catch (const OutOfMemory&) {
    if (!run.sharding.is_split()) rescue(run);
    throw;
  }
}

void replay(TrainingRun& run, std::int64_t step) {
  start_training(run);
  while (run.progress.step < step) take_step(run);
}

}  // namespace lockstep
