#include "worker/engine/step.hpp"

#include <algorithm>
#include <cmath>

#include <ATen/ops/cat.h>

#include "common/activity.hpp"
#include "common/log.hpp"
#include "worker/engine/passes.hpp"
#include "worker/engine/step_passes.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;

Metrics row_with_terms(const Objective& objective, const StepReport& report, const Status& status) {
  Metrics row = row_of(report);
  for (std::size_t term = 1; std::string& name : objective.terms())
    row.push_back({std::move(name), status.terms[term++]});
  return row;
}

}  // namespace

void begin_step(TrainingRun& run) {
  run.step_began = Clock::now();
  run.next = run.progress;
  ++run.next.step;
  run.callbacks.move_to(run.next);
  if (run.progress.step % run.callbacks.steps_per_epoch() == 0) run.callbacks.fire(Event::epoch_start);
  run.callbacks.fire(Event::step_start);
}

Sums run_passes(TrainingRun& run) {
  const std::int64_t number = run.next.step;
  const std::int64_t tokens = run.next.adapted.micro_batch_tokens;
  const Step step = run.batches.take(number, tokens);
  const Step validation = run.validation_batches ? run.validation_batches->take(number, tokens) : Step{};
  run.next.samples = run.progress.samples + step.samples;
  run.next.tokens = run.progress.tokens + step.tokens;
  log::debug("step {}: {} micro-batches on rank {}", number, step.micro_batches.size(), run.group.rank());

  const double waited_before = run.store.seconds_waited();
  StepPasses passes(run, step, validation);
  Sums sums{passes.terms(), std::nullopt, WorkTimer(run.device)};
  for (const MicroBatch& micro : step.micro_batches) sums.tokens += micro.tokens;
  try {
    run.plan.workload.objective->run(passes);
    passes.report_shortage();
  } catch (const c10::Error& error) {
    if (!is_out_of_memory(error)) throw;
    release_failed_backward();
    sums.smaller_tokens = std::max(halve_micro_batches(run.plan.training, step, tokens),
                                   halve_micro_batches(run.plan.training, validation, tokens));
  }
  activity::enter("the all-reduce", number);
  sums.timer.stop();
  if (run.device.gpu() == nullptr) sums.seconds_waited = run.store.seconds_waited() - waited_before;
  run.batches.prepare(number + 1, tokens);
  if (run.validation_batches) run.validation_batches->prepare(number + 1, tokens);
  run.store.reduce_gradients();  // also without memory, as the other ranks are waiting for it
  return sums;
}

Status agree(TrainingRun& run, const Sums& sums, Requests carried) {
  carried |= take_signal_requests();
  carried |= run.callbacks.take_requests();
  if (run.writer) run.writer->check();
  if (run.checkpointer) carried |= run.checkpointer->due(run.next);
  const auto step = static_cast<double>(run.next.step);
  std::vector<double> votes{sums.smaller_tokens ? 1.0 : 0.0, sums.smaller_tokens == 0 ? 1.0 : 0.0,
                            static_cast<double>(sums.smaller_tokens.value_or(0)), step};
  std::ranges::copy(carried.votes(), std::back_inserter(votes));

  const at::Tensor squares = run.store.gradient_squares();
  const at::Tensor all = at::cat({sums.terms, squares, upload(votes, squares.device())});
  run.group.all_reduce(all);
  const at::Tensor host = all.cpu();
  const double* first_term = host.const_data_ptr<double>();
  const double* first_square = first_term + sums.terms.numel();
  const double* vote = first_square + squares.numel();
  // NCCL's kernels go on with stale data when a peer aborts them, so the step's number must add up.
  if (vote[3] != step * run.group.size())
    throw LostPeer("the all-reduce of step {} lacks a rank's part, so its update was not made", step);
  activity::count_step(sums.timer.seconds() - sums.seconds_waited, sums.tokens);
  std::vector<double> norms(first_square, vote);
  for (double& norm : norms) norm = std::sqrt(norm);
  return {.terms = std::vector<double>(first_term, first_square),
          .gradient_norms = norms,
          .requests = Requests::from_votes(vote + 4),
          .out_of_memory = vote[0],
          .stuck = vote[1],
          .smaller_tokens = vote[2]};
}

void shrink_micro_batches(TrainingRun& run, const Status& status) {
  if (status.stuck > 0)
    throw OutOfMemory("out of memory in step {}; {}", run.next.step, advise_on_memory(run.plan.training));
  run.device.release_cache();
  run.next.adapted.micro_batch_tokens = std::llround(status.smaller_tokens / status.out_of_memory);
  log::warning("out of memory in step {}; redoing it with micro-batches of about {} tokens", run.next.step,
               run.next.adapted.micro_batch_tokens);
  run.store.discard_step();
}

void end_step(TrainingRun& run, const Status& status) {
  const Clock::time_point updated = Clock::now();
  const double scale = run.progress.adapted.factor();
  const StepReport report{
      .step = run.next.step,
      .loss = status.terms.front(),
      .gradient_norm = status.gradient_norms.front() / scale,
      .rate = run.rate(run.schedule.peak),
      .samples = run.next.samples - run.progress.samples,
      .tokens = run.next.tokens - run.progress.tokens,
      .seconds = std::chrono::duration<double>(updated - run.step_began + run.logging_time).count(),
      .loss_scale = run.scaler.is_enabled() ? std::optional(scale) : std::nullopt};
  const Metrics& row =
      run.callbacks.fire(Event::step_end, row_with_terms(*run.plan.workload.objective, report, status));
  if (run.checkpointer) run.checkpointer->step(report, run.next, row);
  if (run.standby) run.standby->step(report.step, row);
  run.progress = run.next;
  run.requests = status.requests;
  if (run.progress.step % run.callbacks.steps_per_epoch() == 0) run.callbacks.fire(Event::epoch_end);
  run.logging_time = Clock::now() - updated;
}

}  // namespace lockstep
