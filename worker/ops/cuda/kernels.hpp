#pragma once

#include "worker/ops/kernels.hpp"

namespace lockstep::cuda {

/// Our kernels, with cuBLAS's products and LibTorch's packed attention.
const Kernels& kernels(bool has_flash_attention);

/// total += left x right, where the total is fp32 and the factors have 16 bits. The total's rows are
/// contiguous, and each factor's rows or columns. Not every LibTorch has this, so it is cuBLAS's own.
void add_narrow_product(const at::Tensor& total, const at::Tensor& left, const at::Tensor& right);

/// A matrix as a BLAS in column-major order sees it, whose view is that of the transpose.
struct BlasMatrix {
  explicit BlasMatrix(const at::Tensor& matrix)
      : by_column(matrix.size(1) > 1 ? matrix.stride(1) != 1 : matrix.stride(0) == 1 && matrix.size(0) > 1),
        stride(std::max(matrix.stride(by_column ? 1 : 0), matrix.size(by_column ? 0 : 1))) {}

  bool by_column;       ///< which the BLAS must be told to transpose
  std::int64_t stride;  ///< its leading dimension
};

}  // namespace lockstep::cuda
