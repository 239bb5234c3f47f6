#pragma once

#include <span>

#include "worker/ops/attention_mask.hpp"
#include "worker/ops/fused/problems.hpp"

// Threaded fp32 kernels. One thread computes each output in one order, so results do not depend on the number
// of threads.
namespace lockstep::cpu {

/// The output must be given, and in backward its gradient.
void run(const fused::ResidualForward& call);
void run(const fused::ResidualBackward& call);
void run(const fused::ActivationForward& call);
void run(const fused::ActivationBackward& call);
void run(const fused::RotaryProblem& problem);
void run(const fused::LogitsForward& call);
void run(const fused::LogitsBackward& call);
void run(const fused::AdamProblem& problem);
void run(const fused::CodedAdamProblem& problem);
void run(const fused::Nf4Problem& problem);
void run(const fused::RowNormsProblem& problem);

/// `codes` and `scales` have room for whole blocks.
void encode_nf4(fused::Span<float> values, std::uint8_t* codes, float* scales);

struct AttentionProblem {
  const float* query;      ///< [queries, heads * head_size]
  const float* key_value;  ///< [keys, 2 * key_value_heads * head_size]
  std::span<const std::int64_t> query_offsets;
  std::span<const std::int64_t> key_offsets;
  std::int64_t heads;
  std::int64_t key_value_heads;
  std::int64_t head_size;
  AttentionMask mask;
  std::span<const float> slopes;  ///< [heads], for ALiBi
  fused::DropoutMask dropout;
  const float* bias = nullptr;  ///< [heads, bias_width], as in AttentionLayout
  std::int64_t bias_width = 0;
  float* bias_gradients = nullptr;  ///< [samples, heads, bias_width], which backward adds to
};

/// `output` is shaped like the query.
void attention_forward(const AttentionProblem& problem, float* output);

/// The gradients are shaped as by BlockwiseAttention::backward.
void attention_backward(const AttentionProblem& problem, const float* output_gradient, float* query_gradient,
                        float* key_value_gradient);

/// See Kernels::attend_to_cache().
struct CachedAttentionProblem {
  const float* query;  ///< [samples, heads * head_size]
  const float* cache;  ///< [slots, 2 * key_value_heads * head_size]
  std::span<const std::int64_t> last_slots;
  std::span<const std::int64_t> lengths;
  std::int64_t heads;
  std::int64_t key_value_heads;
  std::int64_t head_size;
  std::span<const float> slopes;
};

void attend_to_cache(const CachedAttentionProblem& problem, float* output);

}  // namespace lockstep::cpu
