#pragma once

#include "worker/ops/dropout_bits.hpp"
#include "worker/ops/packed_tokens.hpp"

namespace lockstep {

/// Dropout on x [rows, columns], plus `residual` of the same shape if it is defined. From 16 bits it
/// returns fp32, in which the residual stream and the norms stay.
at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const Pass& pass,
                       const at::Tensor& residual = {});

/// The mask as factors, 0 or 1 / (1 - p): [rows, columns], for rows with these keys and the columns with
/// these indices.
at::Tensor dropout_factors(const Dropout& dropout, const at::Tensor& keys, const at::Tensor& columns);

/// Restarts LibTorch's generator for that device.
void seed_generator(at::Device device, std::uint64_t seed);

/// Seeds the device's generator for this site of this pass, so that a block that is computed again draws the
/// same mask. Returns the probability, which is 0 in evaluation.
double seed_dropout(const Dropout& dropout, const Pass& pass, at::Device device);

inline bool is_active(const Dropout& dropout, const Pass& pass) {
  return dropout.probability > 0 && pass.dropout_keys.defined();
}

}  // namespace lockstep
