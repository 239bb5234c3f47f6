#include "worker/tasks/ranking_scores.hpp"

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

constexpr std::int64_t ndcg_depth = 10;

double discounted(double gain, std::int64_t rank) {
  return rank > ndcg_depth ? 0 : gain / std::log2(static_cast<double>(rank + 1));
}

}  // namespace

void RankingScores::add(const std::vector<RankedDocument>& found) {
  std::vector<double> relevant;  // their ranks
  std::vector<double> gains;
  double gained = 0;
  for (const auto& [rank, gain] : found) {
    if (gain >= 0.5) relevant.push_back(static_cast<double>(rank));
    gained += discounted(gains.emplace_back(gain), rank);
  }
  if (relevant.empty()) return;
  std::ranges::sort(gains, std::greater{});
  double ideal = 0;
  for (std::int64_t rank = 1; const double gain : gains) ideal += discounted(gain, rank++);

  const auto count = static_cast<double>(relevant.size());
  const auto recall = [&](double depth) {
    return static_cast<double>(std::ranges::upper_bound(relevant, depth) - relevant.begin()) / count;
  };
  queries_ += 1;
  recall_at_1_ += recall(1);
  recall_at_5_ += recall(5);
  recall_at_10_ += recall(10);
  for (double hits = 0; const double rank : relevant) average_precision_ += ++hits / rank / count;
  reciprocal_rank_ += 1 / relevant.front();
  ndcg_ += gained / ideal;
}

Metrics RankingScores::recalls() const {
  return {{"recall_at_1", recall_at_1_ / queries_},
          {"recall_at_5", recall_at_5_ / queries_},
          {"recall_at_10", recall_at_10_ / queries_},
          {"map", average_precision_ / queries_}};
}

Metrics RankingScores::ranks() const {
  return {{"mrr", reciprocal_rank_ / queries_}, {"ndcg_at_10", ndcg_ / queries_}};
}

}  // namespace lockstep
