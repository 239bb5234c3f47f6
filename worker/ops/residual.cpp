#include "worker/ops/residual.hpp"

#include "worker/ops/autograd.hpp"
#include "worker/ops/cpu/kernels.hpp"
#include "worker/ops/dropout.hpp"
#include "worker/ops/kernel_tensors.hpp"

namespace lockstep {
namespace {

/// What backward keeps of one call of the kernel. Without a norm that is nothing large.
struct ResidualCall {
  cpu::ResidualProblem problem(const at::Tensor& like) const {
    return {.rows = like.size(0),
            .columns = like.size(1),
            .dropout_keys = array_of<std::int64_t>(keys),
            .dropout = dropout,
            .weight = array_of(weight),
            .centres = !rms,
            .eps = eps,
            .sum = array_of(sum),
            .moments = array_of(moments)};
  }

  std::vector<at::Tensor> operator()(const at::Tensor& gradient) const {
    if (!keys.defined() && !weight.defined() && !trains_bias) return {gradient, gradient, {}, {}, {}};
    const at::Tensor incoming = gradient.contiguous();
    const at::Tensor of_sum = weight.defined() ? incoming.new_empty(incoming.sizes()) : incoming;
    const at::Tensor of_input = keys.defined() ? incoming.new_empty(incoming.sizes()) : of_sum;
    const at::Tensor of_vectors = incoming.new_empty({3, incoming.size(1)});
    cpu::residual_backward(problem(incoming), array_of(incoming),
                           {array_of(of_sum), array_of(of_input), array_of(of_vectors)});
    return {of_input, of_sum, of_vectors[0], of_vectors[1], of_vectors[2]};
  }

  at::Tensor keys;
  Dropout dropout;
  at::Tensor weight;
  bool rms;
  float eps;
  bool trains_bias;
  at::Tensor sum{};
  at::Tensor moments{};
};

}  // namespace

at::Tensor add_residual(const Biased& x, const Dropout& dropout, const at::Tensor& residual, const Norm& norm,
                        const Pass& pass) {
  if (pass.gpu == GpuKernels::none && pass.uses_cpu_kernel(x.values))
    return run_residual_kernel(x, dropout, residual, norm, pass);
  return norm(dropout_add(x.sum(), dropout, pass, residual), pass);
}

at::Tensor run_residual_kernel(const Biased& x, const Dropout& dropout, const at::Tensor& residual,
                               const Norm& norm, const Pass& pass) {
  const at::Tensor keys = is_active(dropout, pass) ? pass.dropout_keys.contiguous() : at::Tensor();
  const bool changes = keys.defined() || x.bias.defined() || residual.defined();
  if (!changes && !norm.weight.defined()) return x.values;
  const at::Tensor input = dense(x.values);
  const auto fits_a_row = [&](const at::Tensor& vector) { return is_undefined_or(vector, {input.size(1)}); };
  TORCH_CHECK(input.dim() == 2 && is_undefined_or(residual, input.sizes()) &&
                  is_undefined_or(keys, {input.size(0)}) && fits_a_row(x.bias) && fits_a_row(norm.weight) &&
                  fits_a_row(norm.bias),
              "a residual, dropout keys, a bias or a norm does not fit the rows ", input.sizes());

  ResidualCall call{
      keys, dropout, dense(norm.weight), norm.rms, static_cast<float>(norm.eps), needs_gradient(x.bias)};
  if (norm.weight.defined()) {
    call.sum = changes ? input.new_empty(input.sizes()) : input;
    call.moments = input.new_empty({input.size(0), 2});
  }
  const auto forward = [&] {
    at::Tensor output = input.new_empty(input.sizes());
    cpu::residual_forward(
        call.problem(input),
        {array_of(input), array_of(dense(x.bias)), array_of(dense(residual)), array_of(dense(norm.bias))},
        array_of(output));
    return output;
  };
  return with_backward({x.values, residual, x.bias, norm.weight, norm.bias}, forward, call);
}

}  // namespace lockstep
