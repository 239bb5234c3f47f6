#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>

namespace lockstep {

/// What flash attention's dropout is keyed by. It is empty without dropout.
struct SamplePlaces {
  std::uint64_t step_key = 0;          ///< from the seed and the step
  std::vector<std::int64_t> places{};  ///< [samples], rising: each has its own within the step, on any layout
};

/// Samples laid end to end, with no padding. Tensors are int64.
struct PackedTokens {
  at::Tensor ids;                     ///< [tokens]
  at::Tensor token_types;             ///< [tokens]
  at::Tensor positions;               ///< [tokens]: from 0 in each sample
  at::Tensor first_tokens;            ///< [samples]: where each sample starts
  std::vector<std::int64_t> offsets;  ///< the same on the host, then the number of tokens
  /// [tokens]: 32 random bits from (seed, step, place in the global batch, position). Undefined: no dropout.
  at::Tensor dropout_keys;
  SamplePlaces places{};
  at::Tensor device_offsets{};  ///< `offsets`, as int32
};

}  // namespace lockstep
