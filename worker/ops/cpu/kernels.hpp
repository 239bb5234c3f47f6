#pragma once

#include <cstdint>
#include <span>

#include "worker/ops/dropout_bits.hpp"

/// Compiles a function for AVX2 with FMA and for any processor; the loader picks one.
#if defined(__x86_64__)
#define LOCKSTEP_VECTORISED [[gnu::target_clones("arch=x86-64-v3", "default")]]
#else
#define LOCKSTEP_VECTORISED
#endif

// Threaded fp32 kernels over contiguous arrays. One thread computes each output in one order, so results do
// not depend on the number of threads.
namespace lockstep::cpu {

struct DropoutProblem {
  const float* input;
  const float* residual;  ///< may be null
  float* output;
  const std::int64_t* keys;  ///< [rows]
  std::int64_t rows;
  std::int64_t columns;
  Dropout dropout;
};

void dropout_add(const DropoutProblem& problem);

struct AttentionProblem {
  const float* query;      ///< [queries, heads * head_size]
  const float* key_value;  ///< [keys, 2 * heads * head_size]
  std::span<const std::int64_t> query_offsets;
  std::span<const std::int64_t> key_offsets;
  std::int64_t heads;
  std::int64_t head_size;
  const std::int64_t* dropout_keys;  ///< [queries]; null for no dropout
  Dropout dropout;
};

/// `output` is shaped like the query.
void attention_forward(const AttentionProblem& problem, float* output);

/// Overwrites both gradients, which are shaped like their inputs.
void attention_backward(const AttentionProblem& problem, const float* output_gradient, float* query_gradient,
                        float* key_value_gradient);

}  // namespace lockstep::cpu
