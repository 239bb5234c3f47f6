#include <ATen/ops/addmm.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/rms_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>

#include "worker/ops/dropout.hpp"
#include "worker/ops/packed_tokens.hpp"
#include "worker/ops/rotary.hpp"

namespace lockstep {
namespace {

at::Tensor apply_activation(const at::Tensor& x, Activation activation) {
  switch (activation) {
    case Activation::gelu:
      return at::gelu(x);
    case Activation::gelu_tanh:
      return at::gelu(x, "tanh");
    case Activation::relu:
      return x.relu();
    case Activation::silu:
      return at::silu(x);
    case Activation::tanh:
      break;
  }
  return x.tanh();
}

at::Tensor widened(const at::Tensor& x) { return is_16_bit(x) ? x.to(at::kFloat) : x; }

at::Tensor apply_norm(const at::Tensor& x, const Norm& norm) {
  if (!norm.weight.defined()) return x;
  const at::Tensor input = x.to(norm.weight.scalar_type());
  const at::Tensor factors = norm.adds_one ? norm.weight.add(1) : norm.weight;
  return norm.rms ? at::rms_norm(input, factors.sizes(), factors, norm.eps)
                  : at::layer_norm(input, factors.sizes(), factors, norm.bias, norm.eps);
}

}  // namespace

at::Tensor Kernels::activate(const Biased& x, Activation activation, const at::Tensor& multiplier) const {
  const at::Tensor activated = apply_activation(x.sum(), activation);
  return multiplier.defined() ? activated.mul(multiplier) : activated;
}

Hidden Kernels::residual_norm(const ResidualStep& step, const Pass& pass) const {
  at::Tensor sum = widened(step.x.sum());
  if (const at::Tensor& keys = pass.dropout_keys; is_active(step.dropout, pass))
    sum =
        sum.mul(dropout_factors(step.dropout, keys, at::arange(sum.size(1), keys.options())).to(sum.dtype()));
  if (step.residual.defined()) sum = sum.add(step.residual);
  const at::Tensor normalised = apply_norm(sum, step.norm);
  Hidden hidden{step.stream == ResidualStep::Stream::sum ? sum : normalised};
  if (step.stream == ResidualStep::Stream::none) hidden.stream.reset();
  if (step.makes_operand) hidden.operand = normalised.to(pass.product_type);
  return hidden;
}

at::Tensor Kernels::pool(const at::Tensor& hidden, const PackedTokens& tokens, Reduction reduction) const {
  std::vector<std::int64_t> lengths(tokens.offsets.size() - 1);
  for (std::size_t i = 0; i < lengths.size(); ++i) lengths[i] = tokens.offsets[i + 1] - tokens.offsets[i];
  std::vector<at::Tensor> samples = hidden.split_with_sizes(lengths);
  for (at::Tensor& sample : samples) sample = reduction == Reduction::mean ? sample.mean(0) : sample.amax(0);
  return at::stack(samples);
}

void Kernels::multiply(const at::Tensor& result, const at::Tensor& left, const at::Tensor& right,
                       const at::Tensor& start) const {
  at::Tensor output = result;
  if (result.dtype() != left.dtype()) {
    result.add_(left.mm(right));
  } else if (start.defined()) {
    at::addmm_out(output, start, left, right);
  } else {
    // A CPU's BLAS may add each term straight to the total, which over a vocabulary rounds the small ones
    // away.
    constexpr std::int64_t run = 4096;
    const std::int64_t terms = left.size(1);
    const std::int64_t first = left.is_cpu() && !is_16_bit(left) && terms > 4 * run ? run : terms;
    at::mm_out(output, left.slice(1, 0, first), right.slice(0, 0, first));
    for (std::int64_t k = first; k < terms; k += run)
      result.add_(left.slice(1, k, k + run).mm(right.slice(0, k, k + run)));
  }
}

void Kernels::add_rows(const at::Tensor& total, const at::Tensor& rows) const {
  total.add_(rows.sum(0, /*keepdim=*/false, total.scalar_type()));
}

at::Tensor Kernels::look_up(std::span<const Lookup> lookups) const {
  at::Tensor sum;
  for (const auto& [table, ids, frozen_row] : lookups) {
    const at::Tensor rows = at::embedding(table, ids, frozen_row.value_or(-1));
    sum = sum.defined() ? sum.add(rows) : rows;
  }
  return sum;
}

// On a CPU, index_add_ adds rows in the order of the ids.
void Kernels::add_to_table(const Lookup& lookup, const at::Tensor& rows) const {
  const auto& [table, ids, frozen_row] = lookup;
  table.index_add_(0, ids, frozen_row ? rows.masked_fill(ids.eq(*frozen_row).unsqueeze(1), 0) : rows);
}

at::Tensor Kernels::rotate(const at::Tensor& x, const Rotation& rotation, std::int64_t heads,
                           bool forward) const {
  const std::int64_t turned = heads * rotation.head_size();
  const std::int64_t pairs = rotation.cos.size(1);
  const at::Tensor cos = rotation.cos.unsqueeze(1);
  const at::Tensor sin = rotation.sin.unsqueeze(1).mul(forward ? 1 : -1);
  std::vector<at::Tensor> parts = x.slice(1, 0, turned).unflatten(1, {heads, -1}).split(pairs, 2);
  const at::Tensor first = parts[0].mul(cos).sub_(parts[1].mul(sin));
  parts[1] = parts[1].mul(cos).add_(parts[0].mul(sin));
  parts[0] = first;
  const at::Tensor result = at::cat(parts, 2).flatten(1).to(x.scalar_type());
  return turned == x.size(1) ? result : at::cat({result, x.slice(1, turned)}, 1);
}

void Kernels::score_logits(const ScoredLogits& scored, const at::Tensor& losses,
                           const at::Tensor& hits) const {
  const at::Tensor logits = widened(scored.logits);
  const auto [largest, best] = logits.max(1);
  const at::Tensor total = logits.sub(largest.unsqueeze(1)).exp_().sum(1);
  scored.normalisers.copy_(at::stack({largest, total}, 1));
  losses.copy_(largest.sub(logits.gather(1, scored.targets.unsqueeze(1)).squeeze(1)).add_(total.log()));
  hits.copy_(best.eq(scored.targets));
}

void Kernels::differentiate_logits(const ScoredLogits& scored, const at::Tensor& gradient) const {
  const at::Tensor values = widened(scored.logits);
  const at::Tensor of_losses = gradient.unsqueeze(1);
  values.sub_(scored.normalisers.narrow(1, 0, 1))
      .exp_()
      .mul_(of_losses.div(scored.normalisers.narrow(1, 1, 1)));
  scored.logits.copy_(values.scatter_add_(1, scored.targets.unsqueeze(1), of_losses.neg()));
}

at::Tensor Kernels::row_norms(const at::Tensor& rows) const {
  return at::linalg_vector_norm(rows, 2, at::IntArrayRef{1});
}

const Kernels& reference_kernels() {
  static const Kernels kernels;
  return kernels;
}

}  // namespace lockstep
