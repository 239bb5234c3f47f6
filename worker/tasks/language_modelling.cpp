#include "worker/tasks/language_modelling.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include <ATen/ops/ones_like.h>
#include <ATen/ops/zeros.h>

#include "common/errors.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

/// The `extra` of a language model's batch. Samples with nothing to predict are left out of it.
struct LanguageBatch {
  std::int64_t samples = 0;  ///< with those; if they are all, no tensor is defined
  PackedTokens tokens{};
  at::Tensor rows{};     ///< [n]: the tokens that the head reads
  at::Tensor targets{};  ///< [n]
  at::Tensor owners{};   ///< [n]: the sample of each
};

}  // namespace

std::pair<Encoding, Targets> next_token_targets(std::span<const std::int32_t> ids,
                                                std::span<const std::uint8_t> loss_mask) {
  Targets targets;
  for (std::int64_t next = 1; next < std::ssize(ids); ++next) {
    if (loss_mask[next] == 0) continue;
    targets.positions.push_back(next - 1);
    targets.ids.push_back(ids[next]);
  }
  // No prediction depends on the last target, or on what follows it.
  const auto read = ids.first(targets.ids.empty() ? 0 : targets.positions.back() + 1);
  return {Encoding{{read.begin(), read.end()}, {}}, std::move(targets)};
}

Batch make_language_batch(const Draw& draw,
                          const std::function<std::pair<Encoding, Targets>(std::size_t)>& prepare) {
  std::vector<Encoding> inputs;
  DropoutKeys keys;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> owners;
  std::int64_t tokens = 0;
  for (std::size_t i = 0; i < draw.rows.size(); ++i) {
    auto [input, targets] = prepare(i);
    if (targets.ids.empty()) continue;
    for (const std::int64_t position : targets.positions) rows.push_back(tokens + position);
    ids.insert(ids.end(), targets.ids.begin(), targets.ids.end());
    owners.resize(ids.size(), static_cast<std::int64_t>(i));
    tokens += std::ssize(input.ids);
    inputs.push_back(std::move(input));
    keys.add(draw, i);
  }
  if (inputs.empty()) return {{}, LanguageBatch{std::ssize(draw.rows)}};
  const at::Device device = draw.device;
  return {{},
          LanguageBatch{std::ssize(draw.rows), pack(inputs, keys, device), upload(rows, device),
                        upload(ids, device), upload(owners, device)}};
}

at::Tensor LanguageModelling::losses_in(at::ScalarType type, const Batch& batch) const {
  const auto& [samples, tokens, rows, targets, owners] = std::any_cast<const LanguageBatch&>(batch.extra);
  const at::Tensor sums = at::zeros({samples}, at::TensorOptions(type).device(device_));
  return rows.defined()
             ? sums.index_add(0, owners, model_->score(tokens, rows, targets, execution_).losses.to(type))
             : sums;
}

at::Tensor LanguageModelling::outcomes(const Batch& batch) {
  const auto& [samples, tokens, rows, targets, owners] = std::any_cast<const LanguageBatch&>(batch.extra);
  at::Tensor sums = layout_.join({{"loss", at::zeros({samples}, at::TensorOptions(device_))}});
  if (!rows.defined()) return sums;
  const auto [losses, hits] = model_->score(tokens, rows, targets, execution_);
  return sums.index_add_(0, owners,
                         layout_.join({{"loss", losses}, {"hits", hits}, {"targets", at::ones_like(hits)}}));
}

Metrics LanguageModelling::score(const at::Tensor& outcomes) {
  const at::Tensor sums = outcomes.sum(0, /*keepdim=*/true);
  const auto per_target = [&](std::string_view name) {
    return layout_.column(sums, name).div(layout_.column(sums, "targets")).item<double>();
  };
  Metrics metrics{{"perplexity", std::exp(per_target("loss"))}};
  if (!model_->architecture().is_decoder) metrics.push_back({"masked_accuracy", per_target("hits")});
  return metrics;
}

TaskParts build_language_model(
    const TaskContext& context,
    std::function<std::shared_ptr<const Dataset>(const TokenStore&, bool trains)> make_dataset,
    std::string advice) {
  const OpenedModel& opened = context.inputs.model;
  const auto model = std::make_shared<LanguageModel>(opened.architecture);
  const auto objective = std::make_shared<LanguageModelling>(model, context.device);
  const auto make_checked = [make = std::move(make_dataset), advice = std::move(advice)](
                                const TokenStore& store, bool trains, const std::string& origin) {
    std::shared_ptr<const Dataset> data = make(store, trains);
    const auto has_target = [&](std::int64_t row) { return data->weight(row) > 0; };
    if (!trains && std::ranges::none_of(std::views::iota(std::int64_t{0}, data->size()), has_target))
      throw InputError("no token of {} is to be predicted; {}", origin, advice);
    return data;
  };
  return {.model = model,
          .title = opened.architecture.language_model_class(),
          .config_json = opened.description.language_model_json(opened.architecture),
          .make_dataset = make_checked,
          .objective = objective,
          .outcomes = objective->layout()};
}

}  // namespace lockstep
