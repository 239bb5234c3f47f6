#include "worker/tasks/token_classification/objective.hpp"

#include <algorithm>
#include <numeric>

#include <ATen/ops/cross_entropy_loss.h>

#include "worker/ops/upload.hpp"
#include "worker/tasks/token_classification/rows.hpp"

namespace lockstep {
namespace {

/// Each evaluated row keeps three counts for each type.
constexpr std::int64_t most_types_scored = 100;

/// The `extra` of a batch with n labelled tokens.
struct TaggedBatch {
  PackedTokens tokens;
  at::Tensor rows;     ///< [n]: those tokens
  at::Tensor targets;  ///< [n]
  at::Tensor owners;   ///< [n]: the sample of each
  // For evaluation, on the host:
  std::vector<std::int64_t> tags;  ///< the targets
  std::vector<std::size_t> ends;   ///< [samples]: where each sample's tags end
};

const TaggedBatch& tagged(const Batch& batch) { return std::any_cast<const TaggedBatch&>(batch.extra); }

/// Each is 0 where it is undefined.
void add_entity_scores(Metrics& metrics, const std::string& suffix, double hits, double predicted,
                       double actual) {
  metrics.push_back({"precision" + suffix, hits / std::max(1.0, predicted)});
  metrics.push_back({"recall" + suffix, hits / std::max(1.0, actual)});
  metrics.push_back({"f1" + suffix, 2 * hits / std::max(1.0, predicted + actual)});
}

}  // namespace

void TaggedDataset::for_each_label(std::int64_t row, const auto& take) const {
  const std::span<const std::int32_t> word_ids = store().column(token_columns::word_ids, row);
  const std::span<const float> tags = store().targets(row);
  for (std::int64_t position = 0; position < std::ssize(word_ids); ++position) {
    if (word_ids[position] == WordEncoding::no_word) continue;
    const auto tag = static_cast<std::int64_t>(tags[word_ids[position]]);
    if (starts_word(word_ids, position)) {
      take(position, tag);
    } else if (options_.labels_all_tokens) {
      take(position, scheme_.continuation(tag));
    }
  }
}

Batch TaggedDataset::batch(const Draw& draw) const {
  std::vector<Sample> samples;
  std::vector<std::int64_t> rows;
  std::vector<std::int64_t> tags;
  std::vector<std::int64_t> owners;
  std::vector<std::size_t> ends;
  std::int64_t first_token = 0;
  for (const std::int64_t row : draw.rows) {
    for_each_label(row, [&](std::int64_t position, std::int64_t tag) {
      rows.push_back(first_token + position);
      tags.push_back(tag);
    });
    owners.resize(tags.size(), std::ssize(samples));
    ends.push_back(tags.size());
    samples.push_back({store().ids(row), store().column(token_columns::token_types, row)});
    first_token += store().length(row);
  }
  const at::Device device = draw.device;
  return {{},
          TaggedBatch{pack(samples, draw, device), upload(rows, device), upload(tags, device),
                      upload(owners, device), tags, ends}};
}

double TaggedDataset::weight(std::int64_t row) const {
  const std::vector<double>& weights = options_.class_weights;
  double sum = 0;
  for_each_label(
      row, [&](std::int64_t /*position*/, std::int64_t tag) { sum += weights.empty() ? 1 : weights[tag]; });
  return sum;
}

Tagging::Tagging(std::shared_ptr<const TokenClassifier> model, const Execution& execution,
                 TaggingOptions options)
    : model_(std::move(model)),
      execution_(execution),
      options_(std::move(options)),
      scheme_(options_.labels.classes),
      groups_(std::ssize(scheme_.types()) > most_types_scored ? 1 : std::ssize(scheme_.types())),
      layout_({{"tags"}, {"right_tags"}, {"hits", groups_}, {"predicted", groups_}, {"actual", groups_}}) {}

at::Tensor Tagging::logits_of(const Batch& batch) const {
  return model_->logits(tagged(batch).tokens, tagged(batch).rows, execution_);
}

at::Tensor Tagging::losses(const Batch& batch, const at::Tensor& logits) {
  if (!options_.class_weights.empty() && !device_weights_)
    device_weights_ = upload(options_.class_weights, logits.device()).to(at::kFloat);
  const at::Tensor each =
      at::cross_entropy_loss(logits, tagged(batch).targets, device_weights_, at::Reduction::None,
                             /*ignore_index=*/-100, options_.label_smoothing);
  return each.new_zeros({std::ssize(tagged(batch).ends)}).index_add(0, tagged(batch).owners, each);
}

at::Tensor Tagging::losses(const Batch& batch) { return losses(batch, logits_of(batch)); }

at::Tensor Tagging::outcomes(const Batch& batch) {
  const at::Tensor logits = logits_of(batch);
  const at::Tensor best = logits.argmax(1).cpu();
  const std::span<const std::int64_t> all_said(best.const_data_ptr<std::int64_t>(), best.numel());
  std::vector<std::int64_t> tags, right_tags, hits, predicted, actual;
  for (std::size_t begin = 0; const std::size_t end : tagged(batch).ends) {
    const std::span said = all_said.subspan(begin, end - begin);
    const std::span meant = std::span(tagged(batch).tags).subspan(begin, end - begin);
    begin = end;
    tags.push_back(std::ssize(meant));
    right_tags.push_back(
        std::transform_reduce(said.begin(), said.end(), meant.begin(), 0, std::plus(), std::equal_to()));

    const std::size_t first_group = hits.size();
    for (auto* counts : {&hits, &predicted, &actual}) counts->resize(first_group + groups_);
    const auto group_of = [&](const Entity& entity) { return first_group + (groups_ > 1 ? entity.type : 0); };
    const std::vector<Entity> gold = scheme_.entities(meant);
    for (const Entity& entity : gold) ++actual[group_of(entity)];
    for (const Entity& entity : scheme_.entities(said)) {
      ++predicted[group_of(entity)];
      hits[group_of(entity)] += std::ranges::count(gold, entity);
    }
  }
  const at::Device device = logits.device();
  return layout_.join({{"loss", losses(batch, logits)},
                       {"tags", upload(tags, device)},
                       {"right_tags", upload(right_tags, device)},
                       {"hits", upload(hits, device)},
                       {"predicted", upload(predicted, device)},
                       {"actual", upload(actual, device)}});
}

Metrics Tagging::score(const at::Tensor& outcomes) {
  const at::Tensor sums = outcomes.sum(0, /*keepdim=*/true);
  const auto total = [&](std::string_view name) { return layout_.columns(sums, name).sum().item<double>(); };
  Metrics metrics;
  if (has_names(options_.labels))
    add_entity_scores(metrics, "", total("hits"), total("predicted"), total("actual"));
  metrics.push_back({"accuracy", total("right_tags") / std::max(1.0, total("tags"))});
  for (std::int64_t type = 0; has_names(options_.labels) && groups_ > 1 && type < groups_; ++type) {
    const auto of_type = [&](std::string_view name) {
      return layout_.columns(sums, name)[0][type].item<double>();
    };
    add_entity_scores(metrics, "/" + scheme_.types()[type], of_type("hits"), of_type("predicted"),
                      of_type("actual"));
  }
  return metrics;
}

}  // namespace lockstep
