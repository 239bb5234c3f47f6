#pragma once

#include "worker/ops/biased.hpp"
#include "worker/ops/dropout_bits.hpp"
#include "worker/ops/norms.hpp"

namespace lockstep {

/// How a sublayer ends: norm(residual + dropout(x)), all [rows, columns]. The residual may be undefined.
at::Tensor add_residual(const Biased& x, const Dropout& dropout, const at::Tensor& residual, const Norm& norm,
                        const Pass& pass);

/// The same for fp32 on a CPU, in one pass over memory. Dropout alone and a norm alone use it too.
at::Tensor run_residual_kernel(const Biased& x, const Dropout& dropout, const at::Tensor& residual,
                               const Norm& norm, const Pass& pass);

}  // namespace lockstep
