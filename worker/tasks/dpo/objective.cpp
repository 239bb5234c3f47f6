#include "worker/tasks/dpo/objective.hpp"

#include <ATen/ops/log_sigmoid.h>

#include "worker/ops/upload.hpp"
#include "worker/tasks/dpo/rows.hpp"

namespace lockstep::dpo {
namespace {

/// Of the outcomes after the loss.
constexpr std::array metric_names{"rewards/chosen",     "rewards/rejected", "rewards/margins",
                                  "rewards/accuracies", "logps/chosen",     "logps/rejected"};

/// In log-probability. A model that still equals its reference differs from it by rounding, and wins no pair.
constexpr double least_lead = 1e-3;

/// Over the rows, for each of the metrics.
at::Tensor sums_of(const at::Tensor& outcomes) {
  return outcomes.detach().narrow(1, 1, metric_names.size()).sum(0);
}

}  // namespace

Batch PreferenceDataset::batch(const Draw& draw) const {
  const std::span<const double> known = references_->of(*this);
  std::vector<std::int64_t> rows;
  std::vector<double> references;
  std::vector<double> lengths;
  for (const std::int64_t row : draw.rows) rows.insert(rows.end(), 2, row);
  Batch batch = make_language_batch({rows, {}, draw.device}, [&](std::size_t half) {
    const std::int64_t row = rows[half];
    const auto ids = store().ids(row);
    const std::size_t middle = std::ranges::count(store().column(is_rejected, row), 0);
    const std::size_t first = half % 2 == 0 ? 0 : middle;
    const std::size_t count = half % 2 == 0 ? middle : ids.size() - middle;
    auto sample = next_token_targets(ids.subspan(first, count),
                                     store().column(token_columns::loss_mask, row).subspan(first, count));
    references.push_back(known.empty() ? 0 : known[2 * row + half % 2]);
    lengths.push_back(static_cast<double>(sample.second.ids.size()));
    return sample;
  });
  batch.tensors = {upload(references, draw.device).view({-1, 2}), upload(lengths, draw.device).view({-1, 2})};
  return batch;
}

// A long answer's log-probability is in the thousands, and the loss is of small differences, so they are
// fp64.
at::Tensor Preference::outcomes(const Batch& batch) {
  const at::Tensor& lengths = batch.tensors[1];
  const at::Tensor logps = language_.losses_in(at::kDouble, batch).neg().view({-1, 2});
  const at::Tensor gains = logps.sub(batch.tensors[0]);
  const auto lead_in = [](const at::Tensor& pairs) { return pairs.select(1, 0).sub(pairs.select(1, 1)); };
  const at::Tensor lead = lead_in(gains);
  const at::Tensor margin = lead.mul(config_.beta);
  const at::Tensor loss = config_.loss_type == DpoLoss::sigmoid ? at::log_sigmoid(margin).neg()
                          : config_.loss_type == DpoLoss::hinge
                              ? margin.neg().add(1).relu()
                              : lead_in(gains.div(lengths.clamp_min(1))).sub(0.5 / config_.beta).square();
  const at::Tensor counts = lengths.sum(1).gt(0);
  return layout_.join({{"loss", loss.mul(counts)},
                       {"rewards", gains.detach().mul(config_.beta)},
                       {"margin", margin.detach()},
                       {"win", lead.gt(least_lead)},
                       {"logps", logps.detach()},
                       {"counts", counts}});
}

Metrics Preference::score(const at::Tensor& outcomes) {
  const at::Tensor means = sums_of(outcomes).div(layout_.column(outcomes, "counts").sum());
  Metrics metrics;
  for (const char* name : metric_names) metrics.push_back({name, means[std::ssize(metrics)].item<double>()});
  return metrics;
}

std::vector<std::string> Preference::terms() const {
  std::vector<std::string> names(metric_names.begin(), metric_names.end());
  for (std::string& name : names) name.insert(0, "train/");
  return names;
}

void Preference::run(Passes& passes) {
  const Step& step = passes.training();
  const double pairs = std::max(step.weight, 1.0);
  for (const MicroBatch& micro : step.micro_batches) {
    const auto part = [&] {
      const at::Tensor each = outcomes(micro.batch);
      const at::Tensor means = sums_of(each).div(pairs);
      for (std::int64_t term = 0; const std::string& name : terms()) passes.add(name, means[term++]);
      at::Tensor loss = layout_.column(each, "loss").sum().div(pairs);
      passes.add("train/loss", loss);
      return loss;
    };
    passes.backward(micro, part, &micro == &step.micro_batches.back());
  }
}

}  // namespace lockstep::dpo
