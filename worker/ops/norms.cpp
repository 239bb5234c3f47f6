#include "worker/ops/norms.hpp"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>

#include "worker/ops/autograd.hpp"
#include "worker/ops/cpu/kernels.hpp"

namespace lockstep {
namespace {

/// One call of the CPU kernel, kept from forward to backward. Its tensors are contiguous.
struct RmsNormCall {
  cpu::RmsNormProblem problem() const {
    return {.input = input.const_data_ptr<float>(),
            .weight = weight.const_data_ptr<float>(),
            .scales = scales.mutable_data_ptr<float>(),
            .rows = input.size(0),
            .columns = input.size(1),
            .eps = static_cast<float>(eps)};
  }

  at::Tensor forward() const {
    at::Tensor output = at::empty_like(input);
    cpu::rms_norm_forward(problem(), output.mutable_data_ptr<float>());
    return output;
  }

  std::vector<at::Tensor> operator()(const at::Tensor& gradient) const {
    const at::Tensor incoming = gradient.contiguous();
    std::vector gradients{at::empty_like(input), trains_weight ? at::empty_like(weight) : at::Tensor()};
    cpu::rms_norm_backward(problem(), incoming.const_data_ptr<float>(),
                           gradients[0].mutable_data_ptr<float>(),
                           trains_weight ? gradients[1].mutable_data_ptr<float>() : nullptr);
    return gradients;
  }

  at::Tensor input;
  at::Tensor weight;
  at::Tensor scales;
  double eps;
  bool trains_weight;
};

}  // namespace

at::Tensor rms_norm(const at::Tensor& x, const at::Tensor& weight, double eps, const Pass& pass) {
  const at::Tensor input = x.to(weight.scalar_type());
  if (!pass.uses_cpu_kernel(input)) return at::rms_norm(input, weight.sizes(), weight, eps);
  TORCH_CHECK(x.dim() == 2 && x.size(1) == weight.numel(), "cannot normalise ", x.sizes(), " with a weight ",
              weight.sizes());
  const RmsNormCall call{input.contiguous(), weight.contiguous(), input.new_empty({x.size(0)}), eps,
                         needs_gradient(weight)};
  return with_backward({input, weight}, [&] { return call.forward(); }, call);
}

// LibTorch's own is fused on every device.
at::Tensor layer_norm(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, double eps,
                      const Pass& /*pass*/) {
  return at::layer_norm(x.to(weight.scalar_type()), weight.sizes(), weight, bias, eps);
}

}  // namespace lockstep
