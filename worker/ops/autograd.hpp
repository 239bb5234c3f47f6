#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <ATen/core/Tensor.h>

// The only place that touches autograd's internals, whose headers are slow to compile and change often.
namespace lockstep {

/// From the output's gradient to the inputs'. An undefined one means none, or added to `.grad()` already.
using BackwardFunction = std::function<std::vector<at::Tensor>(const at::Tensor& gradient)>;

/// Runs `forward` unrecorded, and records `backward` as its derivative. That runs once, and what it has
/// captured is released right after; it must not capture the output. An input may be undefined.
at::Tensor with_backward(at::TensorList inputs, const std::function<at::Tensor()>& forward,
                         BackwardFunction backward);

/// The same for several outputs, of which any may be undefined. So is the gradient of one that was not used.
using Tensors = std::vector<at::Tensor>;
Tensors several_with_backward(at::TensorList inputs, const std::function<Tensors()>& forward,
                              std::function<Tensors(const Tensors& gradients)> backward);

/// Whether a backward pass will want the gradient of this tensor, which may be undefined.
bool needs_gradient(const at::Tensor& tensor);

/// Where an op's backward sums a parameter's gradient: straight in its `.grad()` if it has one.
class GradientTotal {
 public:
  /// Make it in forward. The parameter may be undefined.
  explicit GradientTotal(const at::Tensor& parameter);

  bool is_needed() const { return parameter_.defined(); }
  /// What to add to. It is undefined if no gradient is needed.
  at::Tensor start() const;
  /// What to return for the parameter, once that total is complete.
  at::Tensor for_autograd(const at::Tensor& total) const { return in_place_ ? at::Tensor() : total; }

 private:
  at::Tensor parameter_;
  bool in_place_;
};

/// `block(x)`, keeping only `x` for backward, which runs the block again. `parameters` are all that it uses:
/// they get their gradients also when `x` needs none. What `block` refers to must live until then.
at::Tensor recompute_in_backward(const at::Tensor& x, at::TensorList parameters,
                                 const std::function<at::Tensor(const at::Tensor&)>& block);

/// Calls `ready` in each backward pass once the gradient of `parameter` is complete, whether autograd or an
/// op wrote it, for as long as the returned handle lives.
[[nodiscard]] std::shared_ptr<void> on_gradient_ready(const at::Tensor& parameter,
                                                      std::function<void()> ready);

/// One backward pass from several outputs, with their gradients.
void backward_from(const Tensors& outputs, const Tensors& gradients);

/// After a backward pass has thrown, frees the graph that the engine still holds.
void release_failed_backward();

/// Runs a GPU's backward passes on the thread that asks for them, as a CPU's are. Its hooks and failures then
/// take the same path on both.
void keep_backward_on_this_thread();

/// Makes a backward pass fail at the op that first yields a NaN.
void enable_anomaly_detection();

}  // namespace lockstep
