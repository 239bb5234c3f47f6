#include "worker/ops/activation.hpp"

#include <ATen/ops/gelu.h>
#include <ATen/ops/silu.h>

#include "worker/ops/autograd.hpp"
#include "worker/ops/cpu/kernels.hpp"
#include "worker/ops/kernel_tensors.hpp"

namespace lockstep {
namespace {

at::Tensor reference(const at::Tensor& x, Activation activation) {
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

/// One call of the CPU kernel, kept from forward to backward.
struct ActivationCall {
  cpu::ActivationProblem problem() const {
    return {array_of(input), array_of(bias), array_of(multiplier), input.size(0), input.size(1), activation};
  }

  at::Tensor forward() const {
    at::Tensor output = input.new_empty(input.sizes());
    cpu::activation_forward(problem(), array_of(output));
    return output;
  }

  std::vector<at::Tensor> operator()(const at::Tensor& gradient) const {
    const auto like = [](const at::Tensor& it) { return it.defined() ? it.new_empty(it.sizes()) : it; };
    std::vector gradients{like(input), like(bias), like(multiplier)};
    cpu::activation_backward(problem(), array_of(gradient.contiguous()),
                             {array_of(gradients[0]), array_of(gradients[1]), array_of(gradients[2])});
    return gradients;
  }

  at::Tensor input;
  at::Tensor bias;
  at::Tensor multiplier;
  Activation activation;
};

}  // namespace

at::Tensor activate(const Biased& x, Activation activation, const Pass& pass, const at::Tensor& multiplier) {
  // Only heads have a tanh, on one row per sample.
  if (!pass.uses_cpu_kernel(x.values) || activation == Activation::tanh) {
    const at::Tensor activated = reference(x.sum(), activation);
    return multiplier.defined() ? activated.mul(multiplier) : activated;
  }
  TORCH_CHECK(x.values.dim() == 2 && is_undefined_or(x.bias, {x.values.size(1)}) &&
                  is_undefined_or(multiplier, x.values.sizes()),
              "a bias or a multiplier does not fit the rows ", x.values.sizes());
  const ActivationCall call{dense(x.values), dense(x.bias), dense(multiplier), activation};
  return with_backward({x.values, x.bias, multiplier}, [&] { return call.forward(); }, call);
}

}  // namespace lockstep
