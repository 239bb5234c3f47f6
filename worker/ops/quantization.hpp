#pragma once

#include "worker/ops/kernels.hpp"

namespace lockstep {

/// Of contiguous fp32 values on the host, so that every device gets the same codes. Zeros fill the last
/// block.
Nf4Blocks encode_nf4(const at::Tensor& values);

/// `count` values from the `first` on, in `type`; see Kernels::decode_nf4().
at::Tensor decode_nf4(const Nf4Blocks& blocks, std::int64_t first, std::int64_t count,
                      at::ScalarType rounded_to, at::ScalarType type, const Kernels& kernels);

enum class Moment { first, second };

/// Whole blocks of 8-bit AdamW's state, as fp32.
at::Tensor decode_moments(Moment moment, const at::Tensor& codes, const at::Tensor& scales);

}  // namespace lockstep
