#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/activity.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/engine/passes.hpp"
#include "worker/engine/row_losses.hpp"
#include "worker/engine/step.hpp"
#include "worker/optim/clipping.hpp"

namespace lockstep {
namespace {

constexpr const char* advice_on_divergence = "Try a lower optimizer.lr, a warm-up or gradient clipping";

/// Says which rows are to blame, if some are.
std::string blame_rows(const TrainingRun& run) {
  try {
    const std::vector<RowLoss> rows =
        compute_row_losses(run.plan, run.next.step, run.next.adapted.micro_batch_tokens);
    const auto broken =
        std::ranges::count_if(rows, [](const RowLoss& row) { return !std::isfinite(row.loss); });
    const std::string first = run.plan.workload.data.describe(rows.front().row).place;
    if (broken == 0)
      return fmt::format("Each row's loss is finite, and {} adds the most, with {:.4g}. {}", first,
                         rows.front().loss, advice_on_divergence);
    if (broken > 1 && broken == std::ssize(rows))
      return fmt::format("None of the {} rows has a finite loss. {}", broken, advice_on_divergence);
    return fmt::format("The loss of {} is {}{}. Check {} first", first, rows.front().loss,
                       broken > 1 ? fmt::format(", as is that of {}", counted(broken - 1, "more row")) : "",
                       broken > 1 ? "those rows" : "that row");
  } catch (const std::exception& error) {  // which must not hide the failure itself
    log::debug("{}", error.what());
    return advice_on_divergence;
  }
}

[[noreturn]] void fail_as_non_finite(const TrainingRun& run, const Status& status) {
  std::string blame = run.group.is_rank_zero() ? blame_rows(run) : advice_on_divergence;
  try {
    run.store.finish_passes();
    blame = run.group.broadcast_text(blame);
  } catch (const LostPeer& gone) {
    log::debug("{}", gone.what());
  }
  fail_together(
      run.group,
      Failure(
          "non-finite values in step {}: the loss is {} and the gradient norm {}. The update was not made, "
          "and the checkpoints are as they were.\n       {}.\n       --debug finds the op, and this shows "
          "the rows: {} --replay",
          run.next.step, status.terms.front(),
          std::reduce(status.gradient_norms.begin(), status.gradient_norms.end()), blame,
          inspect_command(run.config, run.next.step)));
}

/// Clips, and says how each segment is updated.
Optimizer::Plan plan_update(const TrainingRun& run, const Status& status) {
  const Progress& next = run.next;
  const double scale = next.adapted.factor();
  std::vector<Optimizer::Update> by_set;
  for (const ParameterSet& set : run.plan.workload.tensors.sets) {
    const std::size_t index = by_set.size();
    const double peak = set.rate.value_or(run.schedule.peak);
    const double divisor = clip_gradients(run.config.clipping, run.store.local(), index,
                                          status.gradient_norms[index] / scale, scale, run.sharding.shards());
    by_set.push_back({next.step - next.adapted.skipped_updates, run.rate(peak), peak, divisor, set.decays});
  }
  return [by_set, &next, &run](const Segment& segment) -> std::optional<Optimizer::Update> {
    const Parameter& parameter = segment.parameter;
    if (!parameter.value.requires_grad()) return std::nullopt;
    Optimizer::Update update = by_set[segment.set];
    if (parameter.role == Role::output) {
      update.rate *= run.config.optimizer.head_lr_factor;
      update.peak_rate *= run.config.optimizer.head_lr_factor;
    }
    if (parameter.block >= 0 && !next.block_updates.empty())
      update.step = next.block_updates[parameter.block];
    return update;
  };
}

// The gradients are summed by now, so every rank sees an overflow alike.
bool has_overflowed(const Status& status) {
  return !std::ranges::all_of(status.gradient_norms, [](double it) { return std::isfinite(it); });
}

}  // namespace

void require_finite(const TrainingRun& run, const Status& status) {
  if (!std::isfinite(status.terms.front()) ||
      (has_overflowed(status) && !LossScaler::can_shrink(run.next.adapted)))
    fail_as_non_finite(run, status);
}

void update_weights(TrainingRun& run, const Status& status) {
  ScalerState& scaling = run.next.adapted;
  const bool overflowed = has_overflowed(status);
  run.store.share_buffers();
  activity::enter("the update", run.next.step);
  if (overflowed) {
    log::info("Step {} overflowed fp16 with the loss scale {}, and makes no update", run.next.step,
              scaling.factor());
    run.store.discard_step();
  } else {
    run.callbacks.fire(Event::before_optimizer_step);
    run.optimizer.update(plan_update(run, status));
    run.store.commit_step();
    run.callbacks.fire(Event::after_optimizer_step);
  }
  run.scaler.after_step(scaling, overflowed);
}

}  // namespace lockstep
