#include "worker/train/trainer.hpp"

#include <chrono>
#include <cmath>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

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
  const at::Tensor votes = at::tensor(
      {vote(signalled.stop), vote(signalled.save || due.save), vote(due.evaluate)}, norm.options());
  // Ranks with other thread counts may round the norm differently, so all clip by the leader's.
  const at::Tensor zero = at::zeros({1}, norm.options());
  const at::Tensor sums =
      at::cat({loss.defined() ? loss.view(1) : zero, trainer.group.is_leader() ? norm.view(1) : zero, votes});
  trainer.group.sum(sums);
  const at::Tensor host = sums.cpu();
  const double* values = host.const_data_ptr<double>();
  return {values[0], values[1], {.stop = values[2] > 0, .save = values[3] > 0, .evaluate = values[4] > 0}};
}

void require_finite(const Status& status, std::int64_t step) {
  if (std::isfinite(status.loss) && std::isfinite(status.gradient_norm)) return;
  throw Failure(
      "non-finite values in step {}: the loss is {} and the gradient norm {}. The update was not made, and "
      "the "
      "checkpoints are as they were. Try a lower optimizer.lr, a warm-up or gradient clipping; --debug finds "
      "the op",
      step, status.loss, status.gradient_norm);
}

/// Each rank fills in its own rows and leaves the rest zero, so the sum has every row exactly once.
/// Returns false if a request to stop cut it short: saving cannot wait for a long evaluation.
bool evaluate(const Trainer& trainer, const Progress& progress) {
  const at::NoGradGuard no_gradients;
  const BatchSource& source = *trainer.evaluation;
  const at::Tensor outcomes = at::zeros({source.store.rows(), trainer.objective.outcome_size()},
                                        at::TensorOptions(at::kDouble).device(source.device));
  for (std::int64_t step = 1; step <= source.plan.steps_per_epoch(); ++step) {
    if (trainer.group.any(is_stop_requested())) return false;
    for (const MicroBatch& batch : source.step(step).micro_batches) {
      outcomes.index_copy_(0, batch.rows, trainer.objective.outcomes(batch).to(at::kDouble));
    }
  }
  trainer.group.sum(outcomes);
  const at::Tensor host = outcomes.cpu();
  if (host.isnan().any().is_nonzero()) {
    throw Failure(
        "the model gives NaN in the evaluation after step {}, and was not saved. Try a lower optimizer.lr",
        progress.step);
  }
  if (trainer.recorder != nullptr) {
    Metrics metrics = trainer.objective.score(host);
    metrics.push_back({"samples", static_cast<double>(source.store.rows())});
    trainer.recorder->evaluation(progress, metrics);
  }
  return true;
}

/// Evaluates, then saves, as agreed. Returns whether the run goes on.
bool serve(const Trainer& trainer, const Requests& requests, const Progress& progress) {
  const bool cut_short = requests.evaluate && trainer.evaluation != nullptr && !evaluate(trainer, progress);
  const bool stopping = cut_short || (requests.stop && progress.step < trainer.schedule.total_steps);
  if (trainer.recorder != nullptr && (requests.save || stopping)) trainer.recorder->save(progress, cut_short);
  return !stopping;
}

}  // namespace

bool Trainer::train(Progress progress) const {
  GradientBuckets buckets(parameters, group);
  const auto backward = [&](const at::Tensor& loss, bool last) { buckets.backward(loss, last); };
  turn_signals_into_requests();

  Requests requests{.evaluate = group.any(recorder != nullptr && recorder->owes_evaluation())};
  while (serve(*this, requests, progress)) {
    if (progress.step == schedule.total_steps) {
      if (recorder != nullptr) recorder->finish(progress);
      return true;
    }
    const Clock::time_point began = Clock::now();
    const Step step = training.step(progress.step + 1);
    progress = {progress.step + 1, progress.samples + step.samples, progress.tokens + step.tokens};
    log::debug("step {}: {} micro-batches on rank {}", progress.step, step.micro_batches.size(),
               group.rank());
    const at::Tensor loss = objective.run(step, backward);
    buckets.finish();
    const Status status = agree(*this, loss, progress);
    require_finite(status, progress.step);
    const double rate = schedule.rate(progress.step);
    optimizer.update(progress.step, rate, status.gradient_norm);

    const double seconds = std::chrono::duration<double>(Clock::now() - began).count();
    if (recorder != nullptr) {
      recorder->step(
          {progress.step, status.loss, status.gradient_norm, rate, step.samples, step.tokens, seconds},
          progress);
    }
    requests = status.requests;
  }
  return false;
}

}  // namespace lockstep
