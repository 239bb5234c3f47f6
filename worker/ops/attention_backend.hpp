#pragma once

#include "worker/ops/attention.hpp"

namespace lockstep {

/// One call of attention(), kept from forward to backward. Its tensors are contiguous.
struct AttentionCall {
  at::Tensor query;
  at::Tensor key_value;
  AttentionLayout layout;
  Dropout dropout;
  at::Tensor dropout_keys;    ///< undefined for no dropout
  std::vector<float> slopes;  ///< [heads]; empty without ALiBi

  std::int64_t head_size() const { return query.size(1) / layout.heads; }
  /// The number of query heads that share a key-value head.
  std::int64_t group() const { return 2 * query.size(1) / key_value.size(1); }
};

/// Blockwise attention composed from ATen, for any device.
at::Tensor reference_attention_forward(const AttentionCall& call);

/// The gradient of the query, and that of the keys and values from each query head: [keys, 2 * heads * head
/// size].
std::vector<at::Tensor> reference_attention_backward(const AttentionCall& call, const at::Tensor& gradient);

enum class GpuAttention { flash, memory_efficient, padded, blockwise };

/// What decides between LibTorch's attention kernels, besides the layout.
struct GpuAttentionTraits {
  bool cuda = true;
  bool flash = false;  ///< the device has it, and the tensors have 16 bits
  bool drops = false;
  std::int64_t head_size = 0;
};

/// The best kernel that computes the layout's mask in both passes; `blockwise` if none does.
GpuAttention choose_gpu_attention(const AttentionLayout& layout, const GpuAttentionTraits& traits);

/// The whole of attention() by one of LibTorch's kernels, with dropout from the device's generator. `padded`
/// works on any device.
at::Tensor gpu_attention(GpuAttention kernel, const at::Tensor& query, const at::Tensor& key_value,
                         const AttentionLayout& layout, double dropout);

}  // namespace lockstep
