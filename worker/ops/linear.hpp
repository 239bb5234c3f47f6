#pragma once

#include "worker/ops/autograd.hpp"
#include "worker/ops/kernels.hpp"
#include "worker/ops/weight.hpp"

// The ops that hold most parameters. A parameter that requires no gradient gets none, even if it has a
// `.grad()`, and nothing is kept for it.
namespace lockstep {

/// A weight, and the whole layer's bias if it has one.
struct Affine {
  Weight weight;
  Master bias{};
};

/// x [rows, inputs] through each layer: [rows, its outputs]. Their products sum the gradient of x themselves.
Tensors linear(const at::Tensor& x, std::span<const Affine> layers, const Pass& pass);

inline at::Tensor linear(const at::Tensor& x, const Weight& weight, const Master& bias, const Pass& pass) {
  return linear(x, std::array{Affine{weight, bias}}, pass).front();
}

/// The sum of the lookups: [tokens, hidden].
at::Tensor embedding(std::span<const Lookup> lookups, const Pass& pass);

/// One layer's products in a pass, which autograd does not record. Inputs and gradients have the pass's type.
class Product {
 public:
  Product(const Affine& layer, const Pass& pass);

  /// Fills `output` [rows, outputs] from `input` [rows, inputs].
  void forward(const at::Tensor& input, const at::Tensor& output) const;
  /// From the output's gradient, fills the input's `total` or `adds` to it.
  void differentiate_input(const at::Tensor& gradient, const at::Tensor& total, bool adds) const;
  /// Adds these rows' part of the parameters' gradients. `input` is read only if trains_weight().
  void differentiate_parameters(const at::Tensor& input, const at::Tensor& gradient);
  /// What autograd is then to be given for the weight and the bias.
  Tensors parameter_gradients() const;

  std::int64_t outputs() const { return weight_.outputs(); }
  bool trains_weight() const { return of_weight_.is_needed(); }
  bool trains_bias() const { return of_bias_.is_needed(); }

 private:
  /// The strip's outputs, of a matrix or a bias that has this layer's.
  at::Tensor columns_of(const Weight& strip, const at::Tensor& all) const;

  const Kernels* kernels_;
  Weight weight_;
  at::Tensor operand_;  ///< undefined if it is decoded for each product
  at::Tensor bias_;
  GradientTotal of_weight_, of_bias_;
  at::Tensor weight_total_, bias_total_;
};

}  // namespace lockstep
