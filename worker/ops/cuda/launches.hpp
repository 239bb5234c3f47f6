#pragma once

#include <memory>

#include "worker/ops/attention_mask.hpp"
#include "worker/ops/fused/problems.hpp"

// Each function queues our kernels on LibTorch's current stream. None uses an atomic, so each gives the same
// bits in every run. A problem has at least one element.
namespace lockstep::cuda {

using fused::AnySpan;
using fused::Element;
using fused::Span;

/// A norm's row stays in the registers of one block. Beyond half of this, its width must be a multiple of 8.
inline constexpr std::int64_t widest_norm = 8192;

void launch(const fused::ResidualForward& call);
void launch(const fused::ResidualBackward& call);
void launch(const fused::ActivationForward& call);
void launch(const fused::ActivationBackward& call);
void launch(const fused::RotaryProblem& problem);
void launch(const fused::LogitsForward& call);
void launch(const fused::LogitsBackward& call);
void launch(const fused::AdamProblem& problem);
void launch(const fused::CodedAdamProblem& problem);
void launch(const fused::Nf4Problem& problem);
void launch(const fused::RowNormsProblem& problem);

/// Adds all rows to the total.
struct RowSum {
  Element type;
  AnySpan values;
  std::int64_t rows, columns, stride;
  Span<float> total;
};
void launch(const RowSum& problem);

/// Adds all parts of each vector to its total, unless that is null.
struct PartialSums {
  static constexpr int most_vectors = 3;

  Span<float> partial;  ///< [vectors, parts, columns]
  std::int64_t parts, columns;
  Span<float> totals[most_vectors];
};
void launch(const PartialSums& problem);

/// The sum of a row of each table, for each token. An id that is no row gives NaN.
struct TableSum {
  static constexpr int most_tables = 3;

  Span<float> tables[most_tables];  ///< null after the last
  Span<std::int64_t> ids[most_tables];
  std::int64_t tokens, columns;
  Span<float> output;
};
void launch(const TableSum& problem);

/// Adds each token's row to the table's row that its id names.
struct TableUpdate {
  Span<float> table;
  Span<std::int64_t> sorted_ids;
  Span<std::int64_t> sorted_tokens;  ///< where each of those was
  std::int64_t frozen_row;           ///< or -1
  std::int64_t tokens, columns;
  Span<float> rows;
};
void launch(const TableUpdate& problem);

/// Each sample's mean or maximum. With `of_pooled` it is the backward pass, in which ties share a gradient.
struct PoolingProblem {
  bool takes_mean;
  Span<std::int32_t> offsets;  ///< [samples + 1]
  std::int64_t columns;
  Span<float> hidden;          ///< [tokens, columns]; backward needs it only for a maximum
  Span<float> pooled, counts;  ///< [samples, columns]: the latter of the tokens that share the result
  Span<float> of_pooled{}, of_hidden{};
};
void launch(const PoolingProblem& problem);

/// Some rows of each of some samples, in a packed tensor.
struct SampleRows {
  Span<std::int64_t> extents;  ///< [samples, 2]: the sample's first row, and its number of rows
  std::int64_t first;          ///< position in the sample
  std::int64_t count;          ///< which may reach past the sample's end
};

/// Copies between packed heads and padded ones, which are zero past a sample's end.
struct HeadCopy {
  Element type;
  bool pads;
  AnySpan packed;  ///< [rows, heads * head size]
  std::int64_t packed_stride;
  AnySpan padded;  ///< [samples, heads, rows.count, head size]
  SampleRows rows;
  std::int64_t heads, head_size;
  float factor;
};
void launch(const HeadCopy& problem);

/// Turns padded scores into attention weights after dropout. With `gradients`, it also turns those weights'
/// gradients into the scores'.
struct AttentionWeights {
  Element type;
  AnySpan scores;  ///< [samples, heads, queries.count, keys.count], which is a multiple of 8
  AnySpan gradients;
  SampleRows queries, keys;
  std::int64_t heads;
  AttentionMask mask;
  Span<float> slopes;  ///< [heads], for ALiBi
  fused::DropoutMask dropout;
};
void launch(const AttentionWeights& problem);

/// Device memory from LibTorch's cache, which later work on the stream may reuse once this is gone.
class Scratch {
 public:
  explicit Scratch(std::int64_t floats);

  Span<float> span() const { return span_; }

 private:
  std::shared_ptr<void> owner_;
  Span<float> span_;
};

}  // namespace lockstep::cuda
