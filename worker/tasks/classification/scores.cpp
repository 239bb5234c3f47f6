#include "worker/tasks/classification/scores.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <numeric>

#include "worker/tasks/ranking_scores.hpp"

namespace lockstep {
namespace {

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

std::vector<double> centred(std::span<const double> values) {
  std::vector<double> result(values.size());
  std::ranges::transform(values, result.begin(),
                         [centre = mean(values)](double value) { return value - centre; });
  return result;
}

double pearson(std::span<const double> a, std::span<const double> b) {
  const std::vector<double> x = centred(a);
  const std::vector<double> y = centred(b);
  return dot(x, y) / std::sqrt(dot(x, x) * dot(y, y));
}

/// Equal values share the mean of their ranks.
std::vector<double> ranks(std::span<const double> values) {
  std::vector<double> result(values.begin(), values.end());
  if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return result;
  std::vector<double> sorted = result;
  std::ranges::sort(sorted);
  for (double& value : result) {
    const auto equal = std::ranges::equal_range(sorted, value);
    value = static_cast<double>((equal.begin() - sorted.begin()) + (equal.end() - sorted.begin())) / 2;
  }
  return result;
}

void add_class_scores(Metrics& metrics, std::span<const std::string> names, std::span<const double> hits,
                      std::span<const double> predicted, std::span<const double> actual) {
  if (names.size() > most_classes_scored) return;
  for (const auto& [prefix, totals] : {std::pair{"precision/", predicted}, {"recall/", actual}}) {
    for (std::size_t id = 0; id < names.size(); ++id)
      metrics.push_back({prefix + names[id], hits[id] / std::max(1.0, totals[id])});
  }
}

}  // namespace

Metrics classification_scores(std::span<const double> predictions, std::span<const double> targets,
                              std::span<const std::string> names) {
  const std::int64_t classes = std::ssize(names);
  std::vector<double> predicted(classes);
  std::vector<double> actual(classes);
  std::vector<double> hits(classes);
  for (std::size_t row = 0; row < targets.size(); ++row) {
    const auto target = static_cast<std::size_t>(targets[row]);
    const auto prediction = static_cast<std::size_t>(predictions[row]);
    actual[target] += 1;
    predicted[prediction] += 1;
    hits[target] += prediction == target ? 1 : 0;
  }
  const auto f1 = [&](std::int64_t id) { return 2 * hits[id] / std::max(1.0, predicted[id] + actual[id]); };
  std::vector<double> f1_of_present;
  for (std::int64_t id = 0; id < classes; ++id) {
    if (predicted[id] + actual[id] > 0) f1_of_present.push_back(f1(id));
  }
  const auto rows = static_cast<double>(targets.size());
  const double correct = std::accumulate(hits.begin(), hits.end(), 0.0);
  const double spread =
      std::sqrt((rows * rows - dot(predicted, predicted)) * (rows * rows - dot(actual, actual)));

  Metrics metrics{{"accuracy", correct / rows}};
  if (classes == 2) metrics.push_back({"f1", f1(1)});
  metrics.push_back({"f1_macro", mean(f1_of_present)});
  metrics.push_back({"matthews", spread > 0 ? (correct * rows - dot(predicted, actual)) / spread : 0});
  add_class_scores(metrics, names, hits, predicted, actual);
  return metrics;
}

Metrics multi_label_scores(std::span<const double> predictions, std::span<const double> targets,
                           std::span<const std::string> names) {
  const std::int64_t classes = std::ssize(names);
  const auto f1 = [](std::span<const double> predicted, std::span<const double> actual) {
    return 2 * dot(predicted, actual) / std::max(1.0, dot(predicted, predicted) + dot(actual, actual));
  };
  const std::size_t rows = targets.size() / classes;
  std::vector<double> f1_by_class(classes);
  std::vector<double> hits(classes);
  std::vector<double> predicted(classes);
  std::vector<double> actual(classes);
  for (std::int64_t id = 0; id < classes; ++id) {
    const std::span said = predictions.subspan(id * rows, rows);
    const std::span meant = targets.subspan(id * rows, rows);
    f1_by_class[id] = f1(said, meant);
    hits[id] = dot(said, meant);
    predicted[id] = dot(said, said);
    actual[id] = dot(meant, meant);
  }
  std::vector<double> is_right(rows, 1);
  for (std::size_t index = 0; index < targets.size(); ++index) {
    if (predictions[index] != targets[index]) is_right[index % rows] = 0;
  }
  Metrics metrics{
      {"accuracy", mean(is_right)}, {"f1_micro", f1(predictions, targets)}, {"f1_macro", mean(f1_by_class)}};
  add_class_scores(metrics, names, hits, predicted, actual);
  return metrics;
}

Metrics regression_scores(std::span<const double> predictions, std::span<const double> targets) {
  return {{"pearson", pearson(predictions, targets)},
          {"spearman", pearson(ranks(predictions), ranks(targets))}};
}

Metrics logit_scores(std::span<const double> logits, std::span<const double> targets) {
  std::vector<double> matches;
  std::vector<double> others;
  double right = 0;
  for (std::size_t row = 0; row < logits.size(); ++row) {
    const bool is_match = targets[row] >= 0.5;
    (is_match ? matches : others).push_back(logits[row]);
    right += is_match == (logits[row] > 0) ? 1 : 0;
  }
  std::ranges::sort(others);
  double wins = 0;
  for (const double logit : matches) {
    const auto ties = std::ranges::equal_range(others, logit);
    wins += static_cast<double>(ties.begin() - others.begin()) + static_cast<double>(ties.size()) / 2;
  }
  return {{"accuracy", right / static_cast<double>(logits.size())},
          {"auc", wins / static_cast<double>(matches.size()) / static_cast<double>(others.size())}};
}

Metrics reranking_scores(std::span<const double> logits, std::span<const double> targets,
                         std::span<const double> queries) {
  std::map<double, std::vector<std::pair<double, double>>> by_query;
  for (std::size_t row = 0; row < logits.size(); ++row)
    by_query[queries[row]].emplace_back(-logits[row], targets[row]);
  RankingScores scores;
  for (auto& [query, rows] : by_query) {
    std::ranges::sort(rows);
    std::vector<RankedDocument> found;
    for (std::int64_t rank = 0; const auto& [order, target] : rows) {
      ++rank;
      if (target > 0) found.push_back({rank, target});
    }
    scores.add(found);
  }
  return scores.ranks();
}

}  // namespace lockstep
