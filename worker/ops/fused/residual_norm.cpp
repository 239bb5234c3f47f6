#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include "worker/ops/autograd.hpp"
#include "worker/ops/dropout.hpp"
#include "worker/ops/fused/kernels.hpp"
#include "worker/ops/fused/tensors.hpp"

namespace lockstep::fused {
namespace {

using Stream = ResidualStep::Stream;

bool changes_values(const ResidualStep& step, const Pass& pass) {
  return is_active(step.dropout, pass) || step.x.bias.defined() || step.residual.defined();
}

/// One call of the kernel, kept from forward to backward. Without a norm it keeps nothing large.
class ResidualCall {
 public:
  /// The call's results, of which those that the step does not ask for are undefined.
  enum Result { sum, output, narrow_output };

  ResidualCall(const FusedKernels& kernels, const ResidualStep& step, const Pass& pass)
      : kernels_(&kernels),
        shape_(step.x.values.sizes().vec()),
        options_(step.x.values.options().dtype(at::kFloat)),
        has_narrow_values_(is_16_bit(step.x.values)),
        has_narrow_output_(step.makes_operand && pass.product_type != at::kFloat),
        narrow_type_(has_narrow_output_ ? pass.product_type : step.x.values.scalar_type()),
        keys_(is_active(step.dropout, pass) ? pass.dropout_keys.contiguous() : at::Tensor()),
        dropout_(step.dropout),
        norm_{dense(step.norm.weight), dense(step.norm.bias), step.norm.eps, step.norm.rms},
        of_bias_(step.x.bias),
        of_weight_(step.norm.weight),
        of_norm_bias_(step.norm.bias),
        differentiates_residual_(needs_gradient(step.residual)) {
    const bool sum_is_values = !has_narrow_values_ && !changes_values(step, pass);
    const bool normalises = norm_.weight.defined();
    const bool keeps_row = normalises && at::GradMode::is_enabled();
    if (sum_is_values) sum_ = dense(step.x.values);
    if (!sum_is_values && (step.stream == Stream::sum || (keeps_row && narrow_type_ == at::kFloat)))
      sum_ = written_sum_ = matrix();
    if (keeps_row && !sum_.defined()) normalised_ = matrix(narrow_type_);
    if (normalises) moments_ = at::empty({shape_[0], 2}, options_);
  }

  Tensors forward(const ResidualStep& step) const {
    const bool has_output = step.stream == Stream::norm || (step.makes_operand && !has_narrow_output_);
    const at::Tensor values = dense(step.x.values);
    const at::Tensor bias = dense(step.x.bias);
    const at::Tensor residual = dense(step.residual);
    Tensors results{step.stream == Stream::sum ? sum_.detach() : at::Tensor(),
                    has_output ? matrix() : at::Tensor(),
                    has_narrow_output_ ? matrix(narrow_type_) : at::Tensor()};
    kernels_->run(ResidualForward{.problem = problem(),
                                  .values = has_narrow_values_ ? Span<float>() : span_of(values),
                                  .narrow_values = has_narrow_values_ ? narrow(values) : AnySpan(),
                                  .bias = span_of(bias),
                                  .residual = span_of(residual),
                                  .norm_bias = span_of(norm_.bias),
                                  .sum = span_of(written_sum_),
                                  .output = span_of(results[output]),
                                  .narrow_output = narrow(results[narrow_output]),
                                  .narrow_normalised = narrow(normalised_)});
    return results;
  }

  /// The same call, with only what backward reads.
  ResidualCall for_backward() const {
    ResidualCall call = *this;
    call.written_sum_.reset();
    if (!norm_.weight.defined()) call.sum_.reset();
    return call;
  }

  /// For the values, the residual, the bias, and the norm's weight and bias.
  Tensors operator()(const Tensors& gradients) const {
    const at::Tensor of_sum = dense(gradients[sum]);
    const at::Tensor of_narrow = dense(gradients[narrow_output]);
    at::Tensor of_output = dense(gradients[output]);
    if (!of_output.defined() && !of_narrow.defined()) of_output = matrix().zero_();
    // No gradient is written that equals another.
    const bool passes_through = !norm_.weight.defined() && !of_sum.defined() && !of_narrow.defined();
    const bool values_as_residual = !keys_.defined() && !has_narrow_values_;
    const bool writes_residual = !passes_through && (differentiates_residual_ || values_as_residual);
    const at::Tensor of_residual = writes_residual ? matrix() : at::Tensor();
    const at::Tensor of_values =
        values_as_residual ? at::Tensor() : matrix(has_narrow_values_ ? narrow_type_ : at::kFloat);
    const Tensors totals{of_bias_.start(), of_weight_.start(), of_norm_bias_.start()};
    if (of_residual.defined() || of_values.defined() || totals[0].defined()) {
      kernels_->run(ResidualBackward{.problem = problem(),
                                     .sum = span_of(sum_),
                                     .narrow_normalised = narrow(normalised_),
                                     .of_sum = span_of(of_sum),
                                     .of_output = span_of(of_output),
                                     .of_narrow_output = narrow(of_narrow),
                                     .of_residual = span_of(of_residual),
                                     .of_values = has_narrow_values_ ? Span<float>() : span_of(of_values),
                                     .of_narrow_values = has_narrow_values_ ? narrow(of_values) : AnySpan(),
                                     .bias_total = span_of(totals[0]),
                                     .weight_total = span_of(totals[1]),
                                     .norm_bias_total = span_of(totals[2])});
    }
    const at::Tensor& before_dropout = passes_through ? of_output : of_residual;
    return {values_as_residual ? before_dropout : of_values, before_dropout, of_bias_.for_autograd(totals[0]),
            of_weight_.for_autograd(totals[1]), of_norm_bias_.for_autograd(totals[2])};
  }

 private:
  at::Tensor matrix(at::ScalarType type = at::kFloat) const {
    return at::empty(shape_, options_.dtype(type));
  }
  AnySpan narrow(const at::Tensor& tensor) const { return any_span(tensor, narrow_type_); }

  ResidualProblem problem() const {
    return {.rows = shape_[0],
            .columns = shape_[1],
            .narrow_type = element_of(narrow_type_),
            .dropout = mask_of(dropout_, keys_),
            .weight = span_of(norm_.weight),
            .centres = !norm_.rms,
            .eps = static_cast<float>(norm_.eps),
            .moments = span_of(moments_)};
  }

  const FusedKernels* kernels_;
  std::vector<std::int64_t> shape_;
  at::TensorOptions options_;
  bool has_narrow_values_, has_narrow_output_;
  at::ScalarType narrow_type_;  ///< fp32 if nothing is narrow
  at::Tensor keys_;
  Dropout dropout_;
  Norm norm_;
  GradientTotal of_bias_, of_weight_, of_norm_bias_;
  bool differentiates_residual_;
  at::Tensor sum_;
  at::Tensor written_sum_;  ///< the same, unless it is the values
  at::Tensor normalised_, moments_;
};

void check_shapes(const ResidualStep& step, const Pass& pass) {
  const at::Tensor& values = step.x.values;
  const auto fits_a_row = [&](const at::Tensor& vector) { return is_undefined_or(vector, {values.size(1)}); };
  TORCH_CHECK(values.dim() == 2 && is_undefined_or(step.residual, values.sizes()) &&
                  (!is_active(step.dropout, pass) || is_undefined_or(pass.dropout_keys, {values.size(0)})) &&
                  fits_a_row(step.x.bias) && fits_a_row(step.norm.weight) && fits_a_row(step.norm.bias),
              "a residual, dropout keys, a bias or a norm does not fit the rows ", values.sizes());
}

}  // namespace

Hidden FusedKernels::residual_norm(const ResidualStep& step, const Pass& pass) const {
  const at::Tensor& values = step.x.values;
  const bool has_norm = step.norm.weight.defined();
  const bool makes_narrow = step.makes_operand && pass.product_type != at::kFloat;
  if (values.scalar_type() == at::kDouble || values.numel() == 0 ||
      (has_norm && !normalises(values.size(1))) || (!has_norm && !changes_values(step, pass)))
    return Kernels::residual_norm(step, pass);
  check_shapes(step, pass);

  ResidualStep simpler = step;
  if (has_norm && step.norm.adds_one) {
    simpler.norm = {step.norm.weight.add(1), step.norm.bias, step.norm.eps, step.norm.rms};
    return residual_norm(simpler, pass);
  }
  if (!takes(values.scalar_type()) || (makes_narrow && !takes(pass.product_type))) {
    simpler.x.values = values.to(at::kFloat);
    Hidden hidden = residual_norm(simpler, {this, pass.dropout_keys});
    if (makes_narrow) hidden.operand = hidden.operand.to(pass.product_type);
    return hidden;
  }
  if (!has_norm && step.stream == Stream::sum) simpler.stream = Stream::norm;
  const ResidualCall call(*this, simpler, pass);
  const Tensors results = several_with_backward(
      {values, step.residual, step.x.bias, step.norm.weight, step.norm.bias},
      [&] { return call.forward(simpler); }, call.for_backward());
  Hidden hidden;
  if (step.stream != Stream::none)
    hidden.stream = results[simpler.stream == Stream::sum ? ResidualCall::sum : ResidualCall::output];
  if (step.makes_operand)
    hidden.operand = results[makes_narrow ? ResidualCall::narrow_output : ResidualCall::output];
  return hidden;
}

}  // namespace lockstep::fused
