#pragma once

#include "worker/ops/kernels.hpp"
#include "worker/ops/weight.hpp"

namespace lockstep {

struct TokenScores {
  at::Tensor losses;  ///< [n], fp32: the cross-entropy of each target; differentiable
  at::Tensor hits;    ///< [n], fp32: 1 where the first of the largest logits is the target's, else 0
};

/// Scores `targets` [n] under the logits hidden [n, H] x weight [V, H] + bias [V], a chunk of rows at a
/// time. A GPU keeps all chunks for backward, unless the pass saves memory. Otherwise only the last is kept.
/// The bias may be undefined. Parameters get their gradients as linear()'s do.
TokenScores vocabulary_loss(const at::Tensor& hidden, const Weight& weight, const Master& bias,
                            const at::Tensor& targets, const Pass& pass);

/// The most memory that the logits of that many rows take in such a call.
std::int64_t kept_logit_bytes(std::int64_t rows, std::int64_t vocabulary, const Execution& execution,
                              bool on_gpu);

}  // namespace lockstep
