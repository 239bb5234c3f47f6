#pragma once

#include "worker/ops/attention.hpp"

// The three ways in which a GPU computes attention(). All draw the same dropout on any layout.
namespace lockstep::cuda {

enum class AttentionKernel { flash, memory_efficient, padded };

/// What decides between them, besides the layout.
struct AttentionTraits {
  bool flash = false;  ///< the device has it, and the tensors have 16 bits
  bool drops = false;
  std::int64_t head_size = 0;
};

/// The best kernel that computes the layout's mask in both passes. With dropout, the samples do not matter.
AttentionKernel choose_attention(const AttentionLayout& layout, const AttentionTraits& traits);

/// Its dropout is flash attention's own, keyed by the layout's places.
at::Tensor flash_attention(const at::Tensor& query, const at::Tensor& key_value,
                           const AttentionLayout& layout, const Dropout& dropout);

at::Tensor memory_efficient_attention(const at::Tensor& query, const at::Tensor& key_value,
                                      const AttentionLayout& layout);

/// cuBLAS's products over samples of like length, with the CPU's dropout masks. It takes every mask and head
/// size, and keeps no weights for backward. About `most_scores` exist at once.
at::Tensor padded_attention(const at::Tensor& query, const at::Tensor& key_value,
                            const AttentionLayout& layout, const Dropout& dropout, const Pass& pass,
                            std::int64_t most_scores = std::int64_t{1} << 27);

}  // namespace lockstep::cuda
