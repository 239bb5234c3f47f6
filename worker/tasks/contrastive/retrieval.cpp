#include "worker/tasks/contrastive/retrieval.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <unordered_map>

#include "common/activity.hpp"
#include "common/random.hpp"
#include "worker/ops/upload.hpp"
#include "worker/tasks/classification/scores.hpp"
#include "worker/tasks/ranking_scores.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {
namespace {

using Numbers = std::vector<std::int64_t>;

/// Vectors come in fp32 and are at most 1 long. Those of like texts differ by rounding, with the layout.
constexpr double tie = 1e-6;

/// The distinct texts in a range of slots.
struct DistinctTexts {
  /// `rows` has each slot's row of `all`.
  DistinctTexts(const TextSlots& texts, std::int64_t first, std::int64_t end, const Numbers& rows,
                const at::Tensor& all)
      : index_of(texts.slots_of.size(), -1) {
    Numbers chosen;
    for (std::int64_t slot = first; slot < end; ++slot) {
      const std::int64_t text = texts.text_in[slot];
      if (index_of[text] >= 0) continue;
      index_of[text] = std::ssize(numbers);
      numbers.push_back(text);
      chosen.push_back(rows[slot]);
    }
    vectors = all.index_select(0, upload(chosen, at::kCPU));
  }

  Numbers numbers;
  Numbers index_of;  ///< by a text's number; -1 if it is not among them
  at::Tensor vectors;
};

struct SearchResult {
  std::vector<std::vector<double>> losses;  ///< by a text's number: one for each of its matches
  RankingScores scores;
};

/// A tie counts against a match, so that a model which gives all texts one embedding comes last.
std::vector<RankedDocument> rank_matches(std::vector<double> matches, std::span<const double> others) {
  std::ranges::sort(matches, std::greater{});
  std::vector<RankedDocument> ranked;
  ranked.reserve(matches.size());
  for (const double match : matches) {
    const auto above = std::ranges::count_if(others, [&](double other) { return other >= match - tie; });
    ranked.push_back({above + std::ssize(ranked) + 1});
  }
  return ranked;
}

/// Each text of `from` looks for its `matches` among `in`, a block at a time. It passes over its own copy.
SearchResult search_texts(const DistinctTexts& from, const DistinctTexts& in,
                          const std::vector<Numbers>& matches, double scale) {
  SearchResult result{std::vector<std::vector<double>>(matches.size()), {}};
  const std::int64_t width = std::ssize(in.numbers);
  const std::int64_t block = std::max<std::int64_t>(1, similarity_block / width);
  for (std::int64_t first = 0; first < std::ssize(from.numbers); first += block) {
    activity::tick();
    const at::Tensor products = from.vectors.slice(0, first, first + block).mm(in.vectors.t());
    const std::span texts = std::span(from.numbers).subspan(first, products.size(0));
    for (double* row = products.mutable_data_ptr<double>(); const std::int64_t text : texts) {
      const std::span others(std::exchange(row, row + width), width);
      for (const std::int64_t match : matches[text])
        result.losses[text].push_back(std::exchange(others[in.index_of[match]], -INFINITY));
      if (in.index_of[text] >= 0) others[in.index_of[text]] = -INFINITY;
      result.scores.add(rank_matches(result.losses[text], others));
    }
    const at::Tensor log_sums = products.mul_(scale).logsumexp(1);
    for (const double* log_sum = log_sums.const_data_ptr<double>(); const std::int64_t text : texts) {
      for (double& value : result.losses[text]) {  // from the similarity to the cross-entropy
        const double excess = *log_sum - scale * value;
        value = std::max(excess, 0.0) + std::log1p(std::exp(-std::abs(excess)));
      }
      ++log_sum;
    }
  }
  return result;
}

JointlyScored::Result score_retrieval(const TextSlots& texts, const Numbers& rows, const at::Tensor& vectors,
                                      double scale, bool both_directions) {
  const DistinctTexts queries(texts, 0, texts.samples, rows, vectors);
  std::vector<double> losses(texts.samples);
  const auto add_losses = [&](const SearchResult& found, const std::vector<Numbers>& matches,
                              std::int64_t from) {
    for (std::int64_t sample = 0; sample < texts.samples; ++sample) {
      const std::int64_t own = texts.text_in[texts.slot(sample, from)];
      const auto target = std::ranges::lower_bound(matches[own], texts.text_in[texts.slot(sample, 1 - from)]);
      losses[sample] += found.losses[own][target - matches[own].begin()] / (both_directions ? 2 : 1);
    }
  };
  const SearchResult found =
      search_texts(queries, {texts, texts.samples, texts.size(), rows, vectors}, texts.positives_of, scale);
  add_losses(found, texts.positives_of, 0);
  if (both_directions) {
    const DistinctTexts positives(texts, texts.samples, 2 * texts.samples, rows, vectors);
    add_losses(search_texts(positives, queries, texts.queries_of, scale), texts.queries_of, 1);
  }
  Metrics metrics = found.scores.recalls();
  add_metrics(metrics, "", found.scores.ranks());
  return {upload(losses, at::kCPU), metrics};
}

JointlyScored::Result score_grades(const TextSlots& texts, const Numbers& rows, const at::Tensor& vectors,
                                   double scale) {
  const std::vector<at::Tensor> sides = vectors.index_select(0, upload(rows, at::kCPU)).chunk(2);
  const at::Tensor similarities = sides[0].mul(sides[1]).sum(1);
  return {cosent(similarities.mul(scale), texts.grades).loss.expand({texts.samples}),
          regression_scores({similarities.const_data_ptr<double>(), texts.grades.size()}, texts.grades)};
}

}  // namespace

RetrievalSet::RetrievalSet(PairRows pairs, std::shared_ptr<const Contrastive> objective)
    : pairs_(std::move(pairs)), objective_(std::move(objective)) {
  const bool prompts_differ = pairs_.rules(0).prompt() != pairs_.rules(1).prompt();
  std::unordered_map<std::uint64_t, std::int64_t> rows;
  for (std::int64_t sample = 0; sample < samples(); ++sample) {
    activity::tick();
    for (std::size_t text = 0; const TextTokens ids : pairs_.texts(sample)) {
      const std::uint64_t key =
          derive_key(pairs_.rules(text).identity(ids), prompts_differ && text == 0 ? 1 : 0);
      const auto [found, is_new] = rows.try_emplace(key, size());
      if (is_new) inputs_.push_back({sample, text, ids});
      rows_of_.at(std::min<std::size_t>(text++, 2)).push_back(found->second);
    }
  }
}

Batch RetrievalSet::batch(const Draw& draw) const {
  EmbedderInputs inputs(pairs_.rules(0).tokenizer());
  for (const std::int64_t row : draw.rows)
    inputs.add(pairs_, inputs_[row].sample, inputs_[row].text, inputs_[row].ids);
  return {{}, inputs.send(draw.device)};
}

std::int64_t RetrievalSet::length(std::int64_t row) const {
  const std::int64_t special = pairs_.rules(0).tokenizer().special_token_count(/*pair=*/false);
  return std::max<std::int64_t>(1, std::ssize(inputs_[row].ids) + special);
}

std::int64_t RetrievalSet::rows_for(std::int64_t samples) const {
  return std::ranges::lower_bound(inputs_, samples, {}, &Input::sample) - inputs_.begin();
}

JointlyScored::Result RetrievalSet::score(const at::Tensor& outcomes, std::int64_t samples) const {
  Numbers first_samples(samples);
  std::iota(first_samples.begin(), first_samples.end(), 0);
  const TextSlots texts(pairs_, first_samples, nullptr);
  Numbers rows;  // by slot
  for (const auto& [role, count] : {std::pair{0, samples}, {1, samples}, {2, texts.size() - 2 * samples}})
    std::ranges::copy_n(rows_of_.at(role).begin(), count, std::back_inserter(rows));

  const at::Tensor vectors = objective_->layout().columns(outcomes, "vector");
  const double scale = objective_->current_scale();
  Result result = pairs_.is_graded()
                      ? score_grades(texts, rows, vectors, scale)
                      : score_retrieval(texts, rows, vectors, scale, objective_->has_both_directions());
  if (objective_->learns_scale()) result.metrics.push_back({"temperature", scale});
  return result;
}

}  // namespace lockstep
