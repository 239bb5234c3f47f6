#include "worker/ops/linear.hpp"

#include <ATen/ops/embedding.h>

#include "worker/ops/autograd.hpp"
#include "worker/ops/product.hpp"

namespace lockstep {

at::Tensor linear(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias, Outputs outputs,
                  const Pass& pass) {
  const at::ScalarType type = pass.product_type;
  const at::Tensor input = x.to(type);
  const bool trains_bias = needs_gradient(bias);
  // For a frozen weight, autograd itself keeps no input.
  if (!pass.fused || !takes_gradient_in_place(weight) || (trains_bias && !takes_gradient_in_place(bias)))
    return Product(weight, bias, outputs, type)(input);
  const Product product(weight.detach(), bias, outputs, type);
  return with_backward(
      {input, weight, bias}, [&] { return product(input); },
      [=](const at::Tensor& gradient) -> std::vector<at::Tensor> {
        product.add_gradients(input, gradient, weight.grad(), trains_bias ? bias.grad() : at::Tensor());
        return {input.requires_grad() ? gradient.mm(product.matrix()) : at::Tensor(), {}, {}};
      });
}

at::Tensor embedding(const at::Tensor& table, const at::Tensor& ids, std::optional<std::int64_t> frozen_row,
                     const Pass& pass) {
  if (!pass.fused || !takes_gradient_in_place(table))
    return at::embedding(table, ids, frozen_row.value_or(-1));
  return with_backward(
      {table}, [&] { return table.index_select(0, ids); },
      [=](const at::Tensor& gradient) {
        // On a CPU, index_add_ adds rows in the order of `ids`, so the sum is the same in every run.
        table.grad().index_add_(
            0, ids, frozen_row ? gradient.masked_fill(ids.eq(*frozen_row).unsqueeze(1), 0) : gradient);
        return std::vector<at::Tensor>(1);
      });
}

}  // namespace lockstep
