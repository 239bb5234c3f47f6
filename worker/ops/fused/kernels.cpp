#include "worker/ops/fused/kernels.hpp"

#include "worker/ops/autograd.hpp"
#include "worker/ops/fused/moment_codes.hpp"
#include "worker/ops/fused/nf4.hpp"
#include "worker/ops/fused/tensors.hpp"
#include "worker/ops/rotary.hpp"

namespace lockstep::fused {
namespace {

/// One call of activate(), kept from forward to backward.
struct ActivationCall {
  AnySpan span(const at::Tensor& tensor) const { return any_span(tensor, input.scalar_type()); }

  ActivationProblem problem() const {
    return {element_of(input.scalar_type()),
            input.size(0),
            input.size(1),
            activation,
            span(input),
            span_of(bias),
            span(multiplier)};
  }

  at::Tensor forward() const {
    at::Tensor output = input.new_empty(input.sizes());
    kernels->run(ActivationForward{problem(), span(output)});
    return output;
  }

  Tensors operator()(const at::Tensor& gradient) const {
    const at::Tensor incoming = gradient.contiguous();
    const at::Tensor of_input = input.new_empty(input.sizes());
    const at::Tensor of_multiplier = multiplier.defined() ? input.new_empty(input.sizes()) : at::Tensor();
    const at::Tensor total = of_bias.start();
    kernels->run(
        ActivationBackward{problem(), span(incoming), span(of_input), span(of_multiplier), span_of(total)});
    return {of_input, of_bias.for_autograd(total), of_multiplier};
  }

  const FusedKernels* kernels;
  at::Tensor input, bias, multiplier;
  Activation activation;
  GradientTotal of_bias;
};

Logits logits_of(const ScoredLogits& scored) {
  const at::Tensor& logits = scored.logits;
  return {element_of(logits.scalar_type()),
          any_span(logits, logits.scalar_type()),
          logits.size(0),
          logits.size(1),
          logits.stride(0),
          span_of<std::int64_t>(scored.targets),
          span_of(scored.normalisers)};
}

}  // namespace

at::Tensor FusedKernels::activate(const Biased& x, Activation activation,
                                  const at::Tensor& multiplier) const {
  // Only heads have a tanh, on one row per sample.
  if (!takes(x.values.scalar_type()) || activation == Activation::tanh || x.values.numel() == 0)
    return Kernels::activate(x, activation, multiplier);
  TORCH_CHECK(x.values.dim() == 2 && is_undefined_or(x.bias, {x.values.size(1)}) &&
                  is_undefined_or(multiplier, x.values.sizes()),
              "a bias or a multiplier does not fit the rows ", x.values.sizes());
  const ActivationCall call{this,       dense(x.values),      dense(x.bias), dense(multiplier),
                            activation, GradientTotal(x.bias)};
  return with_backward({x.values, x.bias, multiplier}, [&] { return call.forward(); }, call);
}

at::Tensor FusedKernels::rotate(const at::Tensor& x, const Rotation& rotation, std::int64_t heads,
                                bool forward) const {
  const at::ScalarType type = x.scalar_type();
  if (!takes(type) || x.numel() == 0) return Kernels::rotate(x, rotation, heads, forward);
  // Autograd may share a gradient, which must therefore stay as it is.
  const bool is_partial = rotation.unturned > 0;
  const at::Tensor input = is_partial && !forward ? x.clone(at::MemoryFormat::Contiguous) : x.contiguous();
  const at::Tensor cos = rotation.cos.contiguous();
  const at::Tensor sin = rotation.sin.contiguous();
  at::Tensor output = forward || is_partial ? input : input.new_empty(input.sizes());
  run(RotaryProblem{.type = element_of(type),
                    .input = any_span(input, type),
                    .output = any_span(output, type),
                    .cos = span_of(cos),
                    .sin = span_of(sin),
                    .rows = x.size(0),
                    .columns = x.size(1),
                    .heads = heads,
                    .head_size = rotation.head_size(),
                    .pairs = cos.size(1),
                    .direction = forward ? 1.0F : -1.0F});
  return output;
}

void FusedKernels::score_logits(const ScoredLogits& scored, const at::Tensor& losses,
                                const at::Tensor& hits) const {
  if (!takes(scored.logits.scalar_type())) return Kernels::score_logits(scored, losses, hits);
  run(LogitsForward{logits_of(scored), span_of(losses), span_of(hits)});
}

void FusedKernels::differentiate_logits(const ScoredLogits& scored, const at::Tensor& gradient) const {
  if (!takes(scored.logits.scalar_type())) return Kernels::differentiate_logits(scored, gradient);
  run(LogitsBackward{logits_of(scored), span_of(gradient)});
}

at::Tensor FusedKernels::row_norms(const at::Tensor& rows) const {
  at::Tensor norms = rows.new_empty({rows.size(0)});
  if (rows.numel() > 0) run(RowNormsProblem{span_of(rows), rows.size(0), rows.size(1), span_of(norms)});
  return norms;
}

Kernels::AdamKernel FusedKernels::adam() const {
  return [this](const AdamUpdate& update) {
    const at::Tensor& narrow = update.narrow_values;
    const at::ScalarType type = narrow.defined() ? narrow.scalar_type() : at::kFloat;
    TORCH_CHECK(takes(type), "this device's Adam writes no ", type);
    run(AdamProblem{factors_of(update), span_of(update.values), span_of(update.gradients),
                    span_of(update.first_moments), span_of(update.second_moments), element_of(type),
                    any_span(narrow, type)});
  };
}

void FusedKernels::adam_8bit(const AdamUpdate& update) const {
  const at::Tensor& narrow = update.narrow_values;
  const at::ScalarType type = narrow.defined() ? narrow.scalar_type() : at::kFloat;
  TORCH_CHECK(takes(type), "this device's Adam writes no ", type);
  TORCH_CHECK(update.values.numel() == update.first_scales.numel() * moment_block,
              "8-bit Adam takes whole blocks");
  run(CodedAdamProblem{factors_of(update), span_of(update.values), span_of(update.gradients),
                       span_of<std::uint8_t>(update.first_moments),
                       span_of<std::uint8_t>(update.second_moments), span_of(update.first_scales),
                       span_of(update.second_scales), element_of(type), any_span(narrow, type)});
}

at::Tensor FusedKernels::decode_nf4(const Nf4Blocks& blocks, at::ScalarType rounded_to,
                                    at::ScalarType type) const {
  const at::ScalarType written = takes(type) ? type : at::kFloat;
  const at::Tensor output = blocks.scales.new_empty({blocks.scales.numel() * nf4_block}, written);
  run(Nf4Problem{span_of<std::uint8_t>(blocks.codes), span_of(blocks.scales), element_of(rounded_to),
                 element_of(written), any_span(output, written)});
  return output.to(type);
}

}  // namespace lockstep::fused
