#pragma once

#include <cstdint>

// A matrix product in fp32 for processors on which LibTorch's BLAS is slow. Training reads each weight from
// main memory once a product, with few rows to share the wait. So the next strip of the weight is fetched
// while this one is multiplied, and none is packed ahead of its use.
namespace lockstep::cpu {

/// A matrix of which one stride is 1.
struct Factor {
  const float* values;
  std::int64_t row_stride;
  std::int64_t column_stride;

  const float* at(std::int64_t row, std::int64_t column) const {
    return values + row * row_stride + column * column_stride;
  }
};

/// result [rows, columns] = left [rows, terms] x right [terms, columns], plus what it starts from.
struct ProductProblem {
  Factor left;
  Factor right;
  float* result;
  std::int64_t result_stride;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t terms;            ///< at least 1
  const float* start = nullptr;  ///< the result itself, a bias, or null for zeros
  std::int64_t start_stride = 0;
};

/// An element's terms are added in an order that depends only on their number.
void multiply_matrices(const ProductProblem& problem);

/// The same on this thread, with the blocking for vectors of 16 floats, whatever the processor has.
void multiply_as_with_avx512(const ProductProblem& problem);

/// result [rows, outputs] = input [rows, terms] x the transpose of weight [outputs, terms], plus the bias. It
/// is for as few rows as generation has, over which packing a weight would not pay.
struct FewRowsProblem {
  static constexpr std::int64_t most_rows = 32;

  const float* input;  ///< contiguous, like the weight
  const void* weight;
  bool is_bf16;       ///< else the weight is fp32
  const float* bias;  ///< may be null
  float* result;
  std::int64_t result_stride;
  std::int64_t rows;
  std::int64_t outputs;
  std::int64_t terms;
};

void multiply_few_rows(const FewRowsProblem& problem);

}  // namespace lockstep::cpu
