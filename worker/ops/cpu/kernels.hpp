#pragma once

#include <cstdint>
#include <span>

#include "worker/ops/attention_mask.hpp"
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

/// How many rows of that length make a thread's start pay.
inline std::int64_t rows_worth_a_thread(std::int64_t columns) { return 1 + 16384 / columns; }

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
  const float* key_value;  ///< [keys, 2 * key_value_heads * head_size]
  std::span<const std::int64_t> query_offsets;
  std::span<const std::int64_t> key_offsets;
  std::int64_t heads;
  std::int64_t key_value_heads;
  std::int64_t head_size;
  AttentionMask mask;
  std::span<const float> slopes;     ///< [heads], for ALiBi
  const std::int64_t* dropout_keys;  ///< [queries]; null for no dropout
  Dropout dropout;
};

/// `output` is shaped like the query.
void attention_forward(const AttentionProblem& problem, float* output);

/// Overwrites both gradients, as reference_attention_backward() shapes them.
void attention_backward(const AttentionProblem& problem, const float* output_gradient, float* query_gradient,
                        float* key_value_gradient);

struct RotaryProblem {
  const float* input;  ///< [rows, columns], as is the output
  float* output;
  const float* cos;  ///< [rows, pairs], as is the sine
  const float* sin;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t heads;  ///< that turn
  std::int64_t pairs;  ///< in a head
  float direction;     ///< 1, or -1 to turn back
};

void rotate(const RotaryProblem& problem);

struct RmsNormProblem {
  const float* input;   ///< [rows, columns]
  const float* weight;  ///< [columns]
  float* scales;        ///< [rows]: 1 / rms, which forward writes and backward reads
  std::int64_t rows;
  std::int64_t columns;
  float eps;
};

void rms_norm_forward(const RmsNormProblem& problem, float* output);

/// Overwrites both gradients. The weight's may be null.
void rms_norm_backward(const RmsNormProblem& problem, const float* output_gradient, float* input_gradient,
                       float* weight_gradient);

struct Logits {
  float* values;  ///< [rows, columns]
  std::int64_t rows;
  std::int64_t columns;
};

/// For each row: its largest logit, the first column that has it, and the sum of e^(logit - largest).
void summarise(const Logits& logits, float* largest, std::int64_t* best, float* total);

/// Replaces each logit by its row's factor times e^(logit - largest).
void exponentiate(const Logits& logits, const float* largest, const float* factors);

}  // namespace lockstep::cpu
