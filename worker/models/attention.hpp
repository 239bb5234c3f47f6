#pragma once

#include "worker/models/key_value_cache.hpp"
#include "worker/models/relative_positions.hpp"
#include "worker/ops/attention_mask.hpp"
#include "worker/ops/rotary.hpp"

namespace lockstep {

/// What all blocks of one forward pass read beside their input.
struct BlockContext {
  PackedTokens tokens;
  std::vector<Rotation> rotations;  ///< one for each of the architecture's rotaries
  Execution execution;
  const RelativePositions* relative_positions = nullptr;
  const CacheUse* cache = nullptr;
};

/// A block's self-attention, with its input and output layers.
class SelfAttention {
 public:
  /// `at` begins the names of the block's modules. If `fused_input` is given, it is the query, key and value
  /// layer.
  SelfAttention(LayerFactory& factory, std::int64_t layer, const std::string& at,
                const std::optional<Linear>& fused_input);

  /// From [tokens, hidden] to [rows, hidden], at the rows that are read.
  Biased operator()(const at::Tensor& input, const BlockContext& context, const ReadRows& read) const;

 private:
  void make_input(LayerFactory& factory, const std::string& at, std::optional<Linear> fused);
  /// Normalises, turns and scales the queries and the keys. The queries are for the rows `asking`.
  void prepare(at::Tensor& query, at::Tensor& key_value, const BlockContext& context, const ReadRows& asking,
               const Pass& pass) const;
  at::Tensor attend(const at::Tensor& query, const at::Tensor& key_value, AttentionLayout layout,
                    const BlockContext& context, const Pass& pass) const;

  std::int64_t layer_;
  AttentionMask mask_;
  std::int64_t heads_;
  std::int64_t key_value_heads_;
  std::optional<std::size_t> rotary_;
  double query_scale_ = 1;
  Linear query_;
  Linear key_value_;
  Norm query_norm_;
  Norm key_norm_;
  Dropout dropout_;  ///< on the attention weights
  Linear output_;
};

}  // namespace lockstep
