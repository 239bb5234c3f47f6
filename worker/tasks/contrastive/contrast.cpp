#include "worker/tasks/contrastive/contrast.hpp"

#include <algorithm>
#include <numeric>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>

#include "common/activity.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

using Indices = std::vector<std::int64_t>;

/// Each sample's query picks its positive from all candidates, or its positive picks its query from all
/// queries.
struct Direction {
  std::int64_t from;   ///< 0 for the query, 1 for the positive
  std::int64_t first;  ///< the slots that are picked from
  std::int64_t end;
};

/// The places in these samples' rows of the similarities that hold no negative, but for each row's target.
Indices places_to_hide(const TextSlots& texts, std::span<const std::int64_t> samples,
                       const Direction& direction) {
  Indices places;
  for (std::int64_t start = 0; const std::int64_t sample : samples) {
    const std::int64_t own = texts.text_in[texts.slot(sample, direction.from)];
    const std::int64_t target = texts.slot(sample, 1 - direction.from);
    const auto hide = [&](std::int64_t text) {
      for (const std::int64_t slot : texts.slots_of[text]) {
        if (slot != target && slot >= direction.first && slot < direction.end)
          places.push_back(start + slot - direction.first);
      }
    };
    hide(own);
    std::ranges::for_each((direction.from == 0 ? texts.positives_of : texts.queries_of)[own], hide);
    start += direction.end - direction.first;
  }
  return places;
}

/// `weight` is that of each sample's cross-entropy.
LossPart rank_block(const ContrastInputs& inputs, std::span<const std::int64_t> samples,
                    const Direction& direction, double weight, const at::Tensor& slopes) {
  const at::Device device = slopes.device();
  Indices own_slots;
  Indices columns;
  for (const std::int64_t sample : samples) {
    own_slots.push_back(inputs.texts.slot(sample, direction.from));
    columns.push_back(inputs.texts.slot(sample, 1 - direction.from) - direction.first);
  }
  const at::Tensor rows = upload(own_slots, device);
  const at::Tensor targets = upload(columns, device).unsqueeze(1);
  const at::Tensor own = inputs.vectors.index_select(0, rows);
  const at::Tensor candidates = inputs.vectors.slice(0, direction.first, direction.end);

  at::Tensor logits = own.mul(inputs.scale).mm(candidates.t());
  if (const Indices hidden = places_to_hide(inputs.texts, samples, direction); !hidden.empty())
    logits.view({-1}).index_fill_(0, upload(hidden, device), -INFINITY);
  logits = logits.log_softmax(1);
  const at::Tensor log_chances = logits.gather(1, targets);
  // The gradient by the logits is their softmax, less 1 at the target.
  const at::Tensor gradient = logits.exp_().scatter_(1, targets, log_chances.expm1());
  const at::Tensor toward = gradient.mm(candidates).mul_(weight);
  slopes.index_add_(0, rows, toward.mul(inputs.scale));
  slopes.slice(0, direction.first, direction.end).addmm_(gradient.t(), own.mul(inputs.scale).mul_(weight));
  return {log_chances.sum().mul_(-weight), toward.mul(own).sum()};
}

LossPart rank_candidates(const ContrastInputs& inputs, std::span<const std::int64_t> samples,
                         const at::Tensor& slopes) {
  const TextSlots& texts = inputs.texts;
  std::vector<Direction> directions{{0, texts.samples, texts.size()}};
  if (inputs.both_directions) directions.push_back({1, 0, texts.samples});
  const double weight = inputs.weight / static_cast<double>(texts.samples * std::ssize(directions));
  const std::size_t block = std::max<std::int64_t>(1, similarity_block / (texts.size() - texts.samples));
  LossPart sum{slopes.new_zeros({}), slopes.new_zeros({})};
  for (const Direction& direction : directions) {
    for (std::size_t first = 0; first < samples.size(); first += block) {
      activity::tick();
      const auto some = samples.subspan(first, std::min(block, samples.size() - first));
      const LossPart part = rank_block(inputs, some, direction, weight, slopes);
      sum.loss.add_(part.loss);
      sum.scale_slope.add_(part.scale_slope);
    }
  }
  return sum;
}

at::Tensor similarities_of_pairs(const at::Tensor& vectors) {
  const std::vector<at::Tensor> sides = vectors.chunk(2);
  return sides[0].unsqueeze(1).bmm(sides[1].unsqueeze(2)).flatten();
}

LossPart order_by_grades(const ContrastInputs& inputs, std::span<const std::int64_t> samples,
                         const at::Tensor& slopes) {
  const std::vector<at::Tensor> sides = inputs.vectors.chunk(2);
  const at::Tensor similarities = similarities_of_pairs(inputs.vectors);
  const Cosent whole = cosent(similarities.mul(inputs.scale), inputs.texts.grades);
  const at::Tensor rows = upload(Indices(samples.begin(), samples.end()), slopes.device());
  const at::Tensor by_score = whole.slopes.index_select(0, rows).mul_(inputs.weight).to(at::kFloat);
  const at::Tensor by_similarity = by_score.mul(inputs.scale).unsqueeze(1);
  for (std::size_t other = 1; const at::Tensor& side : slopes.chunk(2))
    side.index_add_(0, rows, sides[other--].index_select(0, rows).mul_(by_similarity));
  const double share = static_cast<double>(samples.size()) / static_cast<double>(inputs.texts.samples);
  return {whole.loss.mul(inputs.weight * share).to(at::kFloat),
          by_score.dot(similarities.index_select(0, rows))};
}

/// For each sample, the log of the sum of e^terms over the samples whose grade, times `sign`, is lower.
at::Tensor log_sum_below(const at::Tensor& terms, const std::vector<double>& grades, double sign) {
  const auto key = [&](std::int64_t sample) { return sign * grades[sample]; };
  Indices order(grades.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, key);
  Indices counts(grades.size());
  for (std::int64_t sample = 0; sample < std::ssize(counts); ++sample)
    counts[sample] = std::ranges::lower_bound(order, key(sample), {}, key) - order.begin();
  const at::Tensor sums = terms.index_select(0, upload(order, terms.device())).logcumsumexp(0);
  return at::cat({terms.new_full({1}, -INFINITY), sums}).index_select(0, upload(counts, terms.device()));
}

}  // namespace

Cosent cosent(const at::Tensor& scores, const std::vector<double>& grades) {
  const at::Tensor wide = scores.to(at::kDouble);
  // The logs of the terms in which each sample has the lower grade, and the higher.
  const at::Tensor as_lower = wide.add(log_sum_below(wide.neg(), grades, -1));
  const at::Tensor as_higher = log_sum_below(wide, grades, 1).sub(wide);
  const at::Tensor loss = at::cat({wide.new_zeros({1}), as_lower}).logsumexp(0);
  return {loss, as_lower.sub(loss).exp().sub(as_higher.sub(loss).exp())};
}

LossPart contrast(const ContrastInputs& inputs, std::span<const std::int64_t> samples,
                  const at::Tensor& slopes) {
  const at::NoGradGuard no_gradients;
  return (inputs.texts.grades.empty() ? rank_candidates : order_by_grades)(inputs, samples, slopes);
}

at::Tensor contrast_by_sample(const ContrastInputs& inputs) {
  const TextSlots& texts = inputs.texts;
  if (!texts.grades.empty()) {
    const Cosent whole = cosent(similarities_of_pairs(inputs.vectors).mul(inputs.scale), texts.grades);
    const at::Tensor sizes = whole.slopes.abs();
    return sizes.div(sizes.mean().clamp_min(1e-300)).mul(whole.loss);
  }
  const at::Tensor unused = inputs.vectors.new_zeros(inputs.vectors.sizes());
  std::vector<at::Tensor> parts;
  parts.reserve(texts.samples);
  for (std::int64_t sample = 0; sample < texts.samples; ++sample)
    parts.push_back(contrast(inputs, {&sample, 1}, unused).loss.unsqueeze(0));
  return at::cat(parts).mul(texts.samples);
}

}  // namespace lockstep
