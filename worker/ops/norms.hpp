#pragma once

#include "worker/ops/packed_tokens.hpp"

// Norms over the rows of x [rows, columns]. They compute in the weight's type and return it, also from 16
// bits.
namespace lockstep {

/// weight * x / sqrt(mean(x^2) + eps).
at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& weight, double eps, const Pass& pass);

/// The bias may be undefined.
at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double eps,
                      const Pass& pass);

}  // namespace lockstep
