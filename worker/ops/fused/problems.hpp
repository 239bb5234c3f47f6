#pragma once

#include "worker/ops/activation_kind.hpp"
#include "worker/ops/dropout_bits.hpp"
#include "worker/ops/fused/span.hpp"

// What the kernels of both devices are given. Matrices are contiguous unless they have a stride. A backward
// kernel overwrites the gradients of matrices, and adds to those of vectors, which are called totals.
namespace lockstep::fused {

/// A Dropout for some rows.
struct DropoutMask {
  Span<std::int64_t> keys;  ///< [rows]; null for no dropout
  std::uint32_t site_key = 0;
  std::uint32_t threshold = 0;
  float scale = 1;

  LOCKSTEP_INLINE std::uint32_t row_key(std::int64_t key) const {
    return Dropout::mix(static_cast<std::uint32_t>(key) ^ site_key);
  }
  LOCKSTEP_INLINE float factor(std::uint32_t row, std::uint32_t column) const {
    return Dropout::bits(row, column) >= threshold ? scale : 0.0F;
  }
};

/// output = norm(sum), where sum = residual + dropout(values + bias). Any step may be left out. Only a GPU is
/// given the arrays that are named narrow, which have 16 bits.
struct ResidualProblem {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Element narrow_type = Element::fp32;
  DropoutMask dropout{};
  Span<float> weight{};  ///< [columns]; null for no norm
  bool centres = false;  ///< a layer norm does, and an RMS norm does not
  float eps = 0;
  Span<float> moments{};  ///< [rows, 2]: the mean, and 1 over the deviation. Forward writes it for backward.
};

struct ResidualForward {
  ResidualProblem problem;
  Span<float> values{};  ///< either these or the next
  AnySpan narrow_values{};
  Span<float> bias{}, residual{}, norm_bias{};
  // Of the results, any may be null.
  Span<float> sum{}, output{};
  AnySpan narrow_output{};
  AnySpan narrow_normalised{};  ///< before the norm's weight: half the size of the sum, for backward
};

struct ResidualBackward {
  ResidualProblem problem;
  Span<float> sum{};  ///< for a norm, either this or the next
  AnySpan narrow_normalised{};
  // The gradients of the results that were used.
  Span<float> of_sum{}, of_output{};
  AnySpan of_narrow_output{};
  // The gradients that are wanted.
  Span<float> of_residual{}, of_values{};
  AnySpan of_narrow_values{};
  Span<float> bias_total{}, weight_total{}, norm_bias_total{};
};

/// activation(input + bias) * multiplier, for any activation but tanh.
struct ActivationProblem {
  Element type;
  std::int64_t rows;
  std::int64_t columns;
  Activation activation;
  AnySpan input;
  Span<float> bias;    ///< [columns], or null
  AnySpan multiplier;  ///< or null
};

struct ActivationForward {
  ActivationProblem problem;
  AnySpan output;
};

struct ActivationBackward {
  ActivationProblem problem;
  AnySpan of_output, of_input, of_multiplier;
  Span<float> bias_total;  ///< or null
};

/// Turns the first heads of each row, and copies the rest unless the output is the input.
struct RotaryProblem {
  Element type;
  AnySpan input, output;  ///< [rows, columns]
  Span<float> cos, sin;   ///< [rows, pairs]
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t heads;
  std::int64_t head_size;  ///< twice the pairs, unless the output is the input
  std::int64_t pairs;      ///< in a head
  float direction;         ///< 1, or -1 to turn back
};

struct Logits {
  Element type;
  AnySpan values;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
  Span<std::int64_t> targets;  ///< [rows]
  Span<float> normalisers;     ///< [rows, 2]: the largest logit, and the sum of e^(logit - largest)
};

/// Writes the normalisers too. A target that is no column has the loss NaN.
struct LogitsForward {
  Logits logits;
  Span<float> losses, hits;
};

/// Replaces the logits by their gradient.
struct LogitsBackward {
  Logits logits;
  Span<float> of_losses;
};

/// What one update of Adam or AdamW does to every element.
struct AdamFactors {
  float gradient;   ///< which unscales and clips it
  float penalty;    ///< of the weight, in the gradient
  float shrinkage;  ///< of the weight
  float first_share, beta2, second_share;
  float root;    ///< corrects the bias of the second moment's root
  float stride;  ///< the rate, with the first moment's correction
  float eps;
};

/// It also zeroes the gradients.
struct AdamProblem {
  AdamFactors factors;
  Span<float> values, gradients, first_moments, second_moments;
  Element narrow_type;
  AnySpan narrow_values;  ///< gets the new values, if it is not null
};

/// The same for whole blocks, whose moments have the codes of moment_codes.hpp.
struct CodedAdamProblem {
  AdamFactors factors;
  Span<float> values, gradients;
  Span<std::uint8_t> first_codes, second_codes;
  Span<float> first_scales, second_scales;  ///< [blocks]
  Element narrow_type;
  AnySpan narrow_values;
};

/// Decodes whole blocks of NF4.
struct Nf4Problem {
  Span<std::uint8_t> codes;
  Span<float> scales;
  Element rounded_to;  ///< before the values get the output's type
  Element type;
  AnySpan output;
};

/// The L2 norm of each row.
struct RowNormsProblem {
  Span<float> values;
  std::int64_t rows;
  std::int64_t columns;
  Span<float> norms;
};

}  // namespace lockstep::fused
