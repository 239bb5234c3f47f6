#pragma once

#include <cstdint>
#include <vector>

#include "lockstep/metrics.hpp"

namespace lockstep {

/// A document that has some worth for a query, and where a search has put it.
struct RankedDocument {
  std::int64_t rank = 1;  ///< from 1
  double gain = 1;        ///< above 0; from 0.5 on it is relevant
};

/// Means over queries, as trec_eval defines them. Each is NaN until a query has been added.
class RankingScores {
 public:
  /// Takes all of a query's documents that have a gain, by rank. A query with no relevant one is left out.
  void add(const std::vector<RankedDocument>& found);

  /// `recall_at_1`, `recall_at_5`, `recall_at_10` and `map`.
  Metrics recalls() const;
  /// `mrr` and `ndcg_at_10`.
  Metrics ranks() const;

 private:
  double queries_ = 0;
  double recall_at_1_ = 0;
  double recall_at_5_ = 0;
  double recall_at_10_ = 0;
  double average_precision_ = 0;
  double reciprocal_rank_ = 0;
  double ndcg_ = 0;
};

}  // namespace lockstep
