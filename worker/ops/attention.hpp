#pragma once

#include "worker/ops/attention_mask.hpp"
#include "worker/ops/dropout.hpp"
#include "worker/ops/packed_tokens.hpp"

namespace lockstep {

/// Which queries see which keys: sample i's queries see sample i's keys, as far as the mask lets them. Only
/// under a position-free mask may a sample have fewer queries than keys.
struct AttentionLayout {
  std::vector<std::int64_t> query_offsets;  ///< [samples + 1]
  std::vector<std::int64_t> key_offsets;    ///< [samples + 1]
  std::int64_t heads = 1;
  at::Tensor device_query_offsets{};  ///< the same as int32; undefined if each sample has one query
  at::Tensor device_key_offsets{};
  std::int64_t key_value_heads = 0;  ///< each serves a run of the heads; 0 for as many as those
  AttentionMask mask{};
  SamplePlaces places{};
  /// [heads, 2 * bias_reach() + 1], fp32: by the key's position less the query's, with 0 in the middle.
  at::Tensor bias{};
};

/// What ALiBi takes off each head's scores for each step of distance.
std::vector<float> alibi_slopes(std::int64_t heads);

/// The furthest distance that a bias must cover for samples with these offsets, and for their padding.
std::int64_t bias_reach(std::span<const std::int64_t> offsets);

/// Scaled dot-product attention over packed samples, with dropout on the weights. It keeps no weights
/// for backward. query: [queries, heads * head size]; key_value: [keys, 2 * key-value heads * head size],
/// keys first; the pass has the queries' dropout keys. The result is shaped like the query.
at::Tensor attention(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                     const Dropout& dropout, const Pass& pass);

}  // namespace lockstep
