#pragma once

#include "worker/ops/linear.hpp"

namespace lockstep {

/// Some outputs of a linear layer, with the weight cast to a product type. Inputs and gradients have that
/// type.
class Product {
 public:
  /// The bias may be undefined.
  Product(const at::Tensor& weight, at::Tensor bias, Outputs outputs, at::ScalarType type)
      : outputs_(outputs), matrix_(of_weight(weight).to(type)), bias_(std::move(bias)) {}

  at::Tensor operator()(const at::Tensor& input) const {
    return bias_.defined() ? of_bias(bias_).to(matrix_.scalar_type()).addmm(input, matrix_.t())
                           : input.mm(matrix_.t());
  }

  /// [outputs, in]
  const at::Tensor& matrix() const { return matrix_; }

  /// Adds these outputs' share to totals that are shaped like the whole parameters, if they are defined.
  void add_gradients(const at::Tensor& input, const at::Tensor& gradient, const at::Tensor& weight_total,
                     const at::Tensor& bias_total) const {
    if (weight_total.defined()) add_product(of_weight(weight_total), gradient.t(), input);
    if (bias_total.defined()) of_bias(bias_total).add_(gradient.sum(0, false, bias_total.scalar_type()));
  }

 private:
  /// total += a b, where the total may have a wider type.
  static void add_product(const at::Tensor& total, const at::Tensor& a, const at::Tensor& b) {
    a.scalar_type() == total.scalar_type() ? total.addmm_(a, b) : total.add_(a.mm(b));
  }

  at::Tensor of_bias(const at::Tensor& whole) const {
    return whole.narrow(0, outputs_.first, outputs_.count);
  }
  at::Tensor of_weight(const at::Tensor& whole) const {
    return of_bias(outputs_.transposed ? whole.t() : whole);
  }

  Outputs outputs_;
  at::Tensor matrix_;
  at::Tensor bias_;
};

}  // namespace lockstep
