#pragma once

#include "worker/ops/kernels.hpp"

namespace lockstep {

/// Dropout on x [rows, columns]. It returns fp32 from 16 bits.
inline at::Tensor drop(const at::Tensor& x, const Dropout& dropout, const Pass& pass) {
  return pass.kernels->residual_norm({{x}, dropout}, pass).stream;
}

/// Dropout whose result has the type of the matrix products.
inline at::Tensor drop_operand(const at::Tensor& x, const Dropout& dropout, const Pass& pass) {
  return pass.kernels->residual_norm({{x}, dropout, {}, {}, ResidualStep::Stream::none, true}, pass).operand;
}

/// The mask as factors, 0 or 1 / (1 - p): [rows, columns], for rows with these keys and the columns with
/// these indices.
at::Tensor dropout_factors(const Dropout& dropout, const at::Tensor& keys, const at::Tensor& columns);

/// Restarts LibTorch's generator for that device. Only a GPU's takes an offset, a multiple of 4.
void seed_generator(at::Device device, std::uint64_t seed, std::uint64_t offset = 0);

inline bool is_active(const Dropout& dropout, const Pass& pass) {
  return dropout.probability > 0 && pass.dropout_keys.defined();
}

}  // namespace lockstep
