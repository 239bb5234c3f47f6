#include "worker/optim/clipping.hpp"

#include <ATen/ops/linalg_vector_norm.h>
#include <c10/util/accumulate.h>

namespace lockstep {
namespace {

/// So that a bias that starts at zero can learn.
constexpr double least_weight_norm = 1e-3;

/// Consecutive units, or a part of one. A unit is a slice along dimension 0, or a whole vector.
struct Units {
  std::int64_t first;  ///< among those of all tensors
  at::Tensor values;   ///< [units, elements]

  at::Tensor entries_in(const at::Tensor& all) const { return all.narrow(0, first, values.size(0)); }
};

/// A piece may begin and end within a unit. Returns the number of all tensors' units too.
std::pair<std::vector<Units>, std::int64_t> units_in(const std::vector<Piece>& pieces) {
  std::vector<Units> all;
  std::int64_t before = 0;
  for (const Piece& piece : pieces) {
    const std::int64_t count = piece.shape.size() > 1 ? piece.shape.front() : 1;
    for (std::int64_t taken = 0; taken < piece.values.numel(); taken += all.back().values.numel()) {
      const std::int64_t width = c10::multiply_integers(piece.shape) / count;
      const std::int64_t start = piece.first + taken;
      const std::int64_t left = piece.values.numel() - taken;
      const std::int64_t columns = std::min(width - start % width, left);
      const std::int64_t rows = columns == width ? left / width : 1;
      all.push_back(
          {before + start / width, piece.values.narrow(0, taken, rows * columns).view({rows, columns})});
    }
    before += count;
  }
  return {all, before};
}

void clip_adaptively(const FlatParameters& parameters, std::size_t set, double ratio, Group& shards) {
  const auto [weights, count] = units_in(parameters.owned_pieces(parameters.values(), set));
  const std::vector<Units> gradients = units_in(parameters.owned_pieces(parameters.gradients(), set)).first;
  const at::Tensor norms = parameters.values().new_zeros({2, count}, at::kDouble);
  for (std::int64_t kind = 0; const auto* all : {&weights, &gradients}) {
    for (const Units& units : *all)
      units.entries_in(norms[kind]).copy_(at::linalg_vector_norm(units.values, 2, at::IntArrayRef{1}));
    ++kind;
  }
  shards.all_reduce(norms.square_());
  norms.sqrt_();
  const at::Tensor factors =
      norms[0].clamp_min(least_weight_norm).mul_(ratio).div_(norms[1]).clamp_max_(1).to(at::kFloat);
  for (const Units& units : gradients) units.values.mul_(units.entries_in(factors).unsqueeze(1));
}

}  // namespace

double clip_gradients(const ClippingConfig& config, const FlatParameters& parameters, std::size_t set,
                      double norm, double loss_scale, Group& shards) {
  if (!config.enabled) return loss_scale;
  if (config.type == ClippingType::norm)
    return loss_scale * std::max(1.0, (norm + 1e-6) / config.threshold);  // as clip_grad_norm_
  const double threshold = config.threshold * loss_scale;
  if (config.type == ClippingType::value) {
    for (const FlatRange& range : parameters.owned_ranges(set))
      range.of(parameters.gradients()).clamp_(-threshold, threshold);
  } else {
    clip_adaptively(parameters, set, threshold, shards);
  }
  return loss_scale;
}

}  // namespace lockstep
