#include "worker/ops/autograd.hpp"

#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

namespace lockstep {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

using SeveralBackward = std::function<variable_list(const variable_list&)>;

struct SavedBackward : torch::CustomClassHolder {
  explicit SavedBackward(SeveralBackward saved) : function(std::move(saved)) {}
  SeveralBackward function;
};

struct Closures {
  std::function<variable_list()> forward;
  SeveralBackward backward;
};

struct LockstepOp : torch::autograd::Function<LockstepOp> {
  static variable_list forward(AutogradContext* context, at::TensorList /*inputs*/, Closures* closures) {
    context->set_materialize_grads(false);
    context->saved_data["backward"] =
        c10::IValue::make_capsule(c10::make_intrusive<SavedBackward>(std::move(closures->backward)));
    return closures->forward();
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto capsule = context->saved_data.at("backward").toCapsule();
    const SeveralBackward function = std::exchange(static_cast<SavedBackward&>(*capsule).function, {});
    TORCH_CHECK(function, "Lockstep's ops take one backward pass per forward pass");
    variable_list results = function(gradients);
    results.emplace_back();  // for `closures`
    return results;
  }
};

/// Which of some tensors are defined, as autograd takes no others.
class Defined {
 public:
  explicit Defined(at::TensorList all = {}) {
    for (const at::Tensor& tensor : all) is_defined_.push_back(tensor.defined());
  }

  /// Those of `all` that are in the places of the defined ones. It may be empty, for none.
  variable_list pick(at::TensorList all) const {
    variable_list picked;
    for (std::size_t i = 0; i < is_defined_.size(); ++i) {
      if (is_defined_[i]) picked.push_back(all.empty() ? at::Tensor() : all.at(i));
    }
    return picked;
  }

  variable_list put_back(const variable_list& picked) const {
    variable_list all;
    for (auto next = picked.begin(); const bool is_defined : is_defined_)
      all.push_back(is_defined ? *next++ : at::Tensor());
    return all;
  }

 private:
  std::vector<bool> is_defined_;
};

}  // namespace

Tensors several_with_backward(at::TensorList inputs, const std::function<Tensors()>& forward,
                              SeveralBackward backward) {
  if (!at::GradMode::is_enabled()) return forward();
  const Defined given(inputs);
  const auto outputs = std::make_shared<Defined>();
  Closures closures{[&] {
                      const Tensors all = forward();
                      return (*outputs = Defined(all)).pick(all);
                    },
                    [backward = std::move(backward), given, outputs](const variable_list& gradients) {
                      const bool is_used = std::ranges::any_of(gradients, &at::Tensor::defined);
                      return given.pick(is_used ? backward(outputs->put_back(gradients)) : Tensors());
                    }};
  const variable_list defined = given.pick(inputs);
  const variable_list results = LockstepOp::apply(at::TensorList(defined), &closures);
  return outputs->put_back(results);
}

at::Tensor with_backward(at::TensorList inputs, const std::function<at::Tensor()>& forward,
                         BackwardFunction backward) {
  return several_with_backward(
      inputs, [&] { return Tensors{forward()}; },
      [backward = std::move(backward)](const Tensors& gradients) { return backward(gradients[0]); })[0];
}

bool needs_gradient(const at::Tensor& tensor) {
  return at::GradMode::is_enabled() && tensor.defined() && tensor.requires_grad();
}

GradientTotal::GradientTotal(const at::Tensor& parameter)
    : parameter_(needs_gradient(parameter) ? parameter : at::Tensor()),
      in_place_(is_needed() && parameter.is_leaf() && parameter.grad().defined()) {}

at::Tensor GradientTotal::start() const {
  if (!is_needed()) return {};
  return in_place_ ? parameter_.grad() : at::zeros_like(parameter_);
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

void backward_from(const Tensors& outputs, const Tensors& gradients) {
  torch::autograd::backward(outputs, gradients);
}

// The tasks that were ready stay in this thread's queue, until the next pass pops them.
void release_failed_backward() { at::zeros({}).requires_grad_(true).neg().backward(); }

void keep_backward_on_this_thread() { c10::AutogradState::get_tls_state().set_multithreading_enabled(false); }

void enable_anomaly_detection() { torch::autograd::AnomalyMode::set_enabled(true); }

}  // namespace lockstep
