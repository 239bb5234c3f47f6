#include "worker/train/trainer.hpp"

#include <chrono>
#include <cmath>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"

namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;

/// What all ranks know after a step's backward pass. Every joint decision comes from it.
struct Status {
  double loss = 0;
  double gradient_norm = 0;
  Requests requests;
};

/// One all-reduce and one read from the device. `loss` is this rank's part, if it has one.
Status agree(const Trainer& trainer, const at::Tensor& loss, const Progress& progress) {
  const Requests signalled = take_signal_requests();
  const Requests due = trainer.recorder != nullptr ? trainer.recorder->due(progress) : Requests{};
  const at::Tensor norm = trainer.parameters.gradient_norm();
  const auto vote = [](bool yes) { return yes ? 1.0 : 0.0; };
  const at::Tensor votes =
      at::tensor({vote(signalled.stop || due.stop), vote(signalled.save || due.save), vote(due.evaluate)},
                 norm.options());
  // Ranks with other thread counts may round the norm differently, so all clip by the leader's.
  const at::Tensor zero = at::zeros({1}, norm.options());
  const at::Tensor sums =
      at::cat({loss.defined() ? loss.view(1) : zero, trainer.group.is_leader() ? norm.view(1) : zero, votes});
  trainer.group.sum(sums);
  const at::Tensor host = sums.cpu();
  const double* values = host.const_data_ptr<double>();
  return {values[0], values[1], {.stop = values[2] > 0, .save = values[3] > 0, .evaluate = values[4] > 0}};
}

/// For a failure that all ranks know of. None leaves before the leader knows too, which would otherwise take
/// it for a lost peer and save the broken model.
[[noreturn]] void fail_together(Group& group, const Failure& failure) {
  try {
    group.barrier();
  } catch (const LostPeer& gone) {
    log::debug("{}", gone.what());
  }
  throw failure;
}

void require_finite(Group& group, const Status& status, std::int64_t step) {
  if (std::isfinite(status.loss) && std::isfinite(status.gradient_norm)) return;
  fail_together(
      group,
      Failure(
          "non-finite values in step {}: the loss is {} and the gradient norm {}. The update was not made, "
          "and the checkpoints are as they were. Try a lower optimizer.lr, a warm-up or gradient "
          "clipping; --debug finds the op",
          step, status.loss, status.gradient_norm));
}

/// Each rank fills in its own rows and leaves the rest zero, so the sum has every row exactly once.
/// Returns false if a request to stop cut it short: saving cannot wait for a long evaluation.
bool evaluate(const Trainer& trainer, const Progress& progress) {
  activity::enter("evaluation", progress.step);
  const at::NoGradGuard no_gradients;
  const BatchSource& source = *trainer.evaluation;
  const at::Tensor outcomes = at::zeros({source.store.rows(), trainer.objective.outcome_size()},
                                        at::TensorOptions(at::kDouble).device(source.device));
  for (std::int64_t step = 1; step <= source.plan.steps_per_epoch(); ++step) {
    const bool late = trainer.recorder != nullptr && trainer.recorder->is_out_of_time();
    if (trainer.group.any(late || is_stop_requested())) return false;
    for (const MicroBatch& batch : source.step(step).micro_batches) {
      activity::tick();
      outcomes.index_copy_(0, batch.rows, trainer.objective.outcomes(batch).to(at::kDouble));
    }
  }
  trainer.group.sum(outcomes);
  const at::Tensor host = outcomes.cpu();
  if (host.isnan().any().is_nonzero()) {
    fail_together(trainer.group, Failure("the model gives NaN in the evaluation after step {}, and was not "
                                         "saved. Try a lower optimizer.lr",
                                         progress.step));
  }
  if (trainer.recorder != nullptr) {
    Metrics metrics = trainer.objective.score(host);
    metrics.push_back({"samples", static_cast<double>(source.store.rows())});
    trainer.recorder->evaluation(progress, metrics);
  }
  return true;
}

/// Where a run is between two steps: what a checkpoint would hold, and what all ranks have agreed to do next.
struct Position {
  Progress progress;
  Requests requests;
};

/// Evaluates, then saves, as agreed. Returns whether the run goes on.
bool serve(const Trainer& trainer, Position& position) {
  auto& [progress, requests] = position;
  const bool cut_short = requests.evaluate && trainer.evaluation != nullptr && !evaluate(trainer, progress);
  requests.evaluate = cut_short;
  const bool stopping = cut_short || (requests.stop && progress.step < trainer.schedule.total_steps);
  if (trainer.recorder == nullptr) return !stopping;
  stopping ? trainer.recorder->save_to_stop(progress, cut_short)
           : trainer.recorder->save_if(requests.save, progress);
  return !stopping;
}

double seconds_since(Clock::time_point began) {
  return std::chrono::duration<double>(Clock::now() - began).count();
}

/// Every collective comes before the update, so a lost peer leaves the weights as the last step did.
Position take_step(const Trainer& trainer, GradientBuckets& buckets, const Progress& before) {
  const Clock::time_point began = Clock::now();
  const Step step = trainer.training.step(before.step + 1);
  const Progress progress{before.step + 1, before.samples + step.samples, before.tokens + step.tokens};
  log::debug("step {}: {} micro-batches on rank {}", progress.step, step.micro_batches.size(),
             trainer.group.rank());
  activity::enter("forward", progress.step);
  const at::Tensor loss = trainer.objective.run(step, [&](const at::Tensor& part, bool last) {
    activity::enter("backward", progress.step);
    buckets.backward(part, last);
    activity::enter(last ? "the all-reduce" : "forward", progress.step);
  });
  std::int64_t own_tokens = 0;
  for (const MicroBatch& batch : step.micro_batches) own_tokens += batch.tokens.ids.numel();
  activity::count_step(seconds_since(began), own_tokens);

  buckets.finish();
  const Status status = agree(trainer, loss, progress);
  require_finite(trainer.group, status, progress.step);
  activity::enter("the update", progress.step);
  const double rate = trainer.schedule.rate(progress.step);
  trainer.optimizer.update(progress.step, rate, status.gradient_norm);
  if (trainer.recorder != nullptr) {
    trainer.recorder->step({progress.step, status.loss, status.gradient_norm, rate, step.samples, step.tokens,
                            seconds_since(began)},
                           progress);
  }
  return {progress, status.requests};
}

/// The leader has the whole state, so the steps since the last checkpoint need not be lost with a peer.
void rescue(Recorder& recorder, const Position& position) {
  try {
    recorder.save_to_stop(position.progress, position.requests.evaluate);
  } catch (const Failure& failure) {
    log::warning("{}", failure.what());
  }
}

}  // namespace

bool Trainer::train(const Progress& start) const {
  GradientBuckets buckets(parameters, group);
  turn_signals_into_requests();
  Position position{start, {.evaluate = group.any(recorder != nullptr && recorder->owes_evaluation())}};
  try {
    while (serve(*this, position)) {
      if (position.progress.step == schedule.total_steps) {
        if (recorder != nullptr) recorder->finish(position.progress);
        return true;
      }
      position = take_step(*this, buckets, position.progress);
    }
  } catch (const LostPeer&) {
    if (recorder != nullptr) rescue(*recorder, position);
    throw;
  }
  return false;
}

}  // namespace lockstep
