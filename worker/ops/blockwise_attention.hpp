#pragma once

#include "worker/ops/attention.hpp"

// Attention that keeps only its inputs, and computes its weights again, a block at a time, in backward.
namespace lockstep {

/// One call of attention(), kept from forward to backward. Its tensors are contiguous.
struct AttentionCall {
  AttentionCall(const at::Tensor& queries, const at::Tensor& keys_and_values, AttentionLayout given,
                const Dropout& site, const Pass& pass);

  at::Tensor query;
  at::Tensor key_value;
  AttentionLayout layout;
  Dropout dropout;
  at::Tensor dropout_keys;    ///< undefined for no dropout
  std::vector<float> slopes;  ///< [heads]; empty without ALiBi

  /// For runs of one sample's queries and keys, from those positions on: their bias, [heads, queries, keys].
  at::Tensor bias_between(std::int64_t first_query, std::int64_t queries, std::int64_t first_key,
                          std::int64_t keys) const;
  /// Adds the gradient of such a result to the bias's `total`.
  static void add_to_bias(const at::Tensor& total, const at::Tensor& gradient, std::int64_t first_query,
                          std::int64_t first_key);

  std::int64_t head_size() const { return query.size(1) / layout.heads; }
  /// The number of query heads that share a key-value head.
  std::int64_t group() const { return 2 * query.size(1) / key_value.size(1); }
};

/// The two passes of one version.
struct BlockwiseAttention {
  at::Tensor (*forward)(const AttentionCall& call);
  /// The gradient of the query, and that of the keys and values from each query head: [keys, 2 * heads * head
  /// size]. Then that of the bias, if there is one.
  std::vector<at::Tensor> (*backward)(const AttentionCall& call, const at::Tensor& gradient);

  /// The whole of attention(). It computes 16-bit inputs in fp32, as flash attention does.
  at::Tensor operator()(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                        const Dropout& dropout, const Pass& pass) const;
};

}  // namespace lockstep
