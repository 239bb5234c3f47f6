#pragma once

#include "worker/ops/packed_tokens.hpp"

namespace lockstep {

/// A layer norm, or with `rms` weight * x / sqrt(mean(x^2) + eps).
struct Norm {
  at::Tensor weight{};  ///< undefined for a norm that the model lacks, which changes nothing
  at::Tensor bias{};    ///< a layer norm's; it may be undefined
  double eps = 0;
  bool rms = false;

  /// Over the rows of x [rows, columns]. It computes in the weight's type and returns it, also from 16 bits.
  at::Tensor operator()(const at::Tensor& x, const Pass& pass) const;
};

}  // namespace lockstep
