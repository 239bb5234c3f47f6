#pragma once

#include <ATen/core/Tensor.h>

#include "worker/tasks/contrastive/matches.hpp"

// The losses over a batch's embeddings, with their gradients, in memory that is linear in the batch.
namespace lockstep {

/// The most similarities that are held at once, unless one query has more.
inline constexpr std::int64_t similarity_block = 1 << 22;

/// Some samples' part of a batch's loss. Both are fp32 scalars.
struct LossPart {
  at::Tensor loss;
  at::Tensor scale_slope;  ///< its derivative by the scale
};

struct ContrastInputs {
  const TextSlots& texts;
  at::Tensor vectors;  ///< [slots, size], whose dot products are the similarities
  at::Tensor scale;    ///< a scalar that multiplies those
  bool both_directions = false;
  double weight = 1;  ///< of the whole batch's loss
};

/// Computes only these samples' rows of the similarities, and adds their part's gradient to `slopes`, which
/// is shaped like the vectors. The parts of all samples add up to MultipleNegativesRankingLoss, or for graded
/// pairs to CoSENTLoss. Autograd records none of it.
LossPart contrast(const ContrastInputs& inputs, std::span<const std::int64_t> samples,
                  const at::Tensor& slopes);

/// [samples], whose mean is that loss. Graded pairs share theirs by the size of their gradients.
at::Tensor contrast_by_sample(const ContrastInputs& inputs);

struct Cosent {
  at::Tensor loss;    ///< log(1 + the sum of e^(scores[i] - scores[j]) wherever grades[i] < grades[j])
  at::Tensor slopes;  ///< by each score
};

/// Both are fp64.
Cosent cosent(const at::Tensor& scores, const std::vector<double>& grades);

}  // namespace lockstep
