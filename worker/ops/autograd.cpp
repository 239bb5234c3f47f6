#include "worker/ops/autograd.hpp"

#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

namespace lockstep {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct SavedBackward : torch::CustomClassHolder {
  explicit SavedBackward(BackwardFunction saved) : function(std::move(saved)) {}
  BackwardFunction function;
};

struct Closures {
  const std::function<at::Tensor()>* forward;
  BackwardFunction* backward;
};

struct LockstepOp : torch::autograd::Function<LockstepOp> {
  static at::Tensor forward(AutogradContext* context, at::TensorList /*inputs*/, Closures closures) {
    context->saved_data["backward"] =
        c10::IValue::make_capsule(c10::make_intrusive<SavedBackward>(std::move(*closures.backward)));
    return (*closures.forward)();
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto capsule = context->saved_data.at("backward").toCapsule();
    const BackwardFunction function = std::exchange(static_cast<SavedBackward&>(*capsule).function, {});
    TORCH_CHECK(function, "Lockstep's ops take one backward pass per forward pass");
    variable_list results = function(gradients[0]);
    results.emplace_back();  // for `closures`
    return results;
  }
};

}  // namespace

at::Tensor with_backward(at::TensorList inputs, const std::function<at::Tensor()>& forward,
                         BackwardFunction backward) {
  if (!at::GradMode::is_enabled()) return forward();
  variable_list defined;
  std::vector<std::size_t> places;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) continue;
    defined.push_back(inputs[i]);
    places.push_back(i);
  }
  BackwardFunction to_defined = [backward = std::move(backward), places](const at::Tensor& gradient) {
    const variable_list all = backward(gradient);
    variable_list results;
    for (const std::size_t place : places) results.push_back(all.at(place));
    return results;
  };
  return LockstepOp::apply(at::TensorList(defined), Closures{&forward, &to_defined});
}

bool needs_gradient(const at::Tensor& tensor) {
  return at::GradMode::is_enabled() && tensor.defined() && tensor.requires_grad();
}

bool takes_gradient_in_place(const at::Tensor& parameter) {
  return needs_gradient(parameter) && parameter.is_leaf() && parameter.grad().defined();
}

at::Tensor recompute_in_backward(const at::Tensor& x, at::TensorList parameters,
                                 const std::function<at::Tensor(const at::Tensor&)>& block) {
  variable_list inputs{x};
  std::ranges::copy_if(parameters, std::back_inserter(inputs), &at::Tensor::requires_grad);
  return with_backward(
      inputs, [&] { return block(x); },
      [inputs, block](const at::Tensor& gradient) {
        const at::AutoGradMode record(true);
        variable_list leaves = inputs;
        leaves[0] = inputs[0].detach().requires_grad_(true);
        // Not backward(), which would run the parameters' accumulators, and so their hooks, a second time.
        return torch::autograd::grad({block(leaves[0])}, leaves, {gradient}, /*retain_graph=*/false,
                                     /*create_graph=*/false, /*allow_unused=*/true);
      });
}

std::shared_ptr<void> on_gradient_ready(const at::Tensor& parameter, std::function<void()> ready) {
  // The engine runs a parameter's accumulator after all its uses, also when they all return undefined.
  // The parameter holds it only weakly, so the hook goes with the handle.
  auto accumulator = torch::autograd::impl::grad_accumulator(parameter);
  accumulator->add_post_hook(std::make_unique<torch::autograd::utils::LambdaPostHook>(
      [ready = std::move(ready)](const variable_list& outputs, const variable_list& /*inputs*/) {
        ready();
        return outputs;
      }));
  return std::make_shared<decltype(accumulator)>(std::move(accumulator));
}

// The tasks that were ready stay in this thread's queue, until the next pass pops them.
void release_failed_backward() { at::zeros({}).requires_grad_(true).neg().backward(); }

void keep_backward_on_this_thread() { c10::AutogradState::get_tls_state().set_multithreading_enabled(false); }

void enable_anomaly_detection() { torch::autograd::AnomalyMode::set_enabled(true); }

}  // namespace lockstep
