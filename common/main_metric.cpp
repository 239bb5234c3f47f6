#include "common/main_metric.hpp"

#include <algorithm>

namespace lockstep {
namespace {

/// Each set's metrics start with its loss, so that comes before a score of a class that is named "loss".
std::string set_of_metric(std::span<const std::string> names, std::string_view metric) {
  constexpr std::string_view loss = "loss";
  for (const std::string& name : names) {
    if (!name.ends_with("/loss")) continue;
    std::string set = name.substr(0, name.size() - loss.size());
    if (metric.empty() || metric.starts_with(set)) return set;
  }
  return "eval/";
}

}  // namespace

MainMetric main_metric(std::span<const std::string> names, const std::string& chosen, MetricMode mode) {
  const auto has = [&](const std::string& name) { return std::ranges::find(names, name) != names.end(); };
  if (has(chosen)) return {chosen, set_of_metric(names, chosen), mode_of(chosen, mode)};
  const std::string set = set_of_metric(names, "");
  // Only a tagger has a precision over all classes. Its accuracy mostly counts the words outside entities.
  if (has(set + "precision") && has(set + "f1")) return {set + "f1", set};
  // Of retrieval and reranking, regression and graded pairs, one logit, several labels, and classes.
  for (const char* usual : {"ndcg_at_10", "spearman", "auc", "f1_micro", "accuracy"}) {
    if (has(set + usual)) return {set + usual, set};
  }
  return {set + "loss", set, MetricMode::min};
}

}  // namespace lockstep
