#pragma once

#include <optional>

#include "worker/ops/packed_tokens.hpp"

// The ops that hold most parameters. On the fused path they add a parameter's gradient straight into its
// `.grad()`, where autograd would allocate, fill and add a second tensor of that size in every pass.
// A parameter that requires no gradient gets none, even if it has a `.grad()`, and nothing is kept for it.
namespace lockstep {

/// Some of a linear layer's outputs, such as the query's third of a fused QKV.
struct Outputs {
  std::int64_t first = 0;
  std::int64_t count = 0;
  bool transposed = false;  ///< the weight is stored [in, out], as GPT-2's are
};

/// x [rows, in] times the transposed weight [out, in], plus the bias [out] if it is defined:
/// [rows, outputs.count].
at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Outputs outputs,
                  const Pass& pass);

/// The rows `ids` [tokens] of `table`. The row `frozen_row`, PyTorch's padding_idx, gets no gradient.
at::Tensor embedding(const at::Tensor& table, const at::Tensor& ids, std::optional<std::int64_t> frozen_row,
                     const Pass& pass);

}  // namespace lockstep
