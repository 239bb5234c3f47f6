#pragma once

#include "worker/ops/activation_kind.hpp"
#include "worker/ops/biased.hpp"
#include "worker/ops/packed_tokens.hpp"

namespace lockstep {

/// activation(x), times `multiplier` of the same shape if it is defined, as in a gated MLP.
at::Tensor activate(const Biased& x, Activation activation, const Pass& pass,
                    const at::Tensor& multiplier = {});

}  // namespace lockstep
