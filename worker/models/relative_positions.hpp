#pragma once

#include "worker/models/layers.hpp"

namespace lockstep {

/// MPNet's and T5's learned bias on the scores of attention, by the distance of the key from the query. Near
/// distances have a row of the table each, and farther ones share.
class RelativePositions {
 public:
  static constexpr std::int64_t buckets = 32;

  explicit RelativePositions(LayerFactory& factory);

  /// For AttentionLayout::bias.
  at::Tensor bias(const PackedTokens& tokens, const Pass& pass) const;
  const at::Tensor& parameter() const { return table_.table.parameter(); }

 private:
  Embedding table_;  ///< [buckets, heads]
};

}  // namespace lockstep
