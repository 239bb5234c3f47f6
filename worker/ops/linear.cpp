#include "worker/ops/linear.hpp"

namespace lockstep {
namespace {

/// As autograd differentiates it.
at::Tensor plain_linear(const at::Tensor& input, const Affine& layer) {
  const auto& [weight, bias] = layer;
  const at::Tensor operand = weight.part_of(weight.parameter()).to(input.scalar_type()).t();
  if (!bias.values.defined()) return input.mm(operand);
  return weight.part_of_vector(bias.values).to(input.scalar_type()).addmm(input, operand);
}

/// One call of linear(), kept from forward to backward.
struct LinearCall {
  Tensors operator()(const Tensors& gradients) {
    Tensors results(1);
    for (std::size_t index = 0; Product& product : products) {
      if (const at::Tensor& given = gradients[index++]; given.defined()) {
        const at::Tensor gradient = given.contiguous();
        product.differentiate_parameters(input, gradient);
        const bool adds = results[0].defined();
        if (differentiates_input && !adds) results[0] = gradient.new_empty({gradient.size(0), inputs});
        if (differentiates_input) product.differentiate_input(gradient, results[0], adds);
      }
      std::ranges::move(product.parameter_gradients(), std::back_inserter(results));
    }
    return results;
  }

  std::int64_t inputs;
  bool differentiates_input;
  std::vector<Product> products{};
  at::Tensor input{};  ///< undefined if no weight trains
};

}  // namespace

Product::Product(const Affine& layer, const Pass& pass)
    : kernels_(pass.kernels),
      weight_(layer.weight),
      operand_(weight_.is_decoded(pass.product_type) ? at::Tensor() : weight_.operand(pass.product_type)),
      bias_(layer.bias.values.defined() ? weight_.part_of_vector(layer.bias.as(pass.product_type))
                                        : at::Tensor()),
      of_weight_(weight_.parameter()),
      of_bias_(layer.bias.values) {}

at::Tensor Product::columns_of(const Weight& strip, const at::Tensor& all) const {
  return all.defined() ? all.narrow(-1, strip.first_output() - weight_.first_output(), strip.outputs()) : all;
}

void Product::forward(const at::Tensor& input, const at::Tensor& output) const {
  weight_.gather();
  if (operand_.defined()) return kernels_->multiply(output, input, operand_.t(), bias_);
  if (const at::Tensor narrow = weight_.narrow_operand();
      narrow.defined() && kernels_->widens_in_product(input, narrow))
    return kernels_->multiply(output, input, narrow.t(), bias_);
  const at::ScalarType type = input.scalar_type();
  for (const Weight& strip : weight_.strips(type, input.device()))
    kernels_->multiply(columns_of(strip, output), input, strip.operand(type).t(), columns_of(strip, bias_));
}

void Product::differentiate_input(const at::Tensor& gradient, const at::Tensor& total, bool adds) const {
  weight_.gather();
  if (operand_.defined()) return kernels_->multiply(total, gradient, operand_, adds ? total : at::Tensor());
  const at::ScalarType type = gradient.scalar_type();
  for (const Weight& strip : weight_.strips(type, gradient.device())) {
    kernels_->multiply(total, columns_of(strip, gradient), strip.operand(type),
                       std::exchange(adds, true) ? total : at::Tensor());
  }
}

void Product::differentiate_parameters(const at::Tensor& input, const at::Tensor& gradient) {
  if (!weight_total_.defined()) weight_total_ = of_weight_.start();
  if (!bias_total_.defined()) bias_total_ = of_bias_.start();
  if (trains_weight()) {
    weight_.gather();
    const at::Tensor total = weight_.part_of(weight_total_);
    kernels_->multiply(total, gradient.t(), input, total);
  }
  if (trains_bias()) kernels_->add_rows(weight_.part_of_vector(bias_total_), gradient);
}

Tensors Product::parameter_gradients() const {
  return {of_weight_.for_autograd(weight_total_), of_bias_.for_autograd(bias_total_)};
}

Tensors linear(const at::Tensor& x, std::span<const Affine> layers, const Pass& pass) {
  const at::Tensor input = x.to(pass.product_type);
  Tensors outputs;
  // Autograd would keep a compact weight's whole operand, and would not gather a sharded one.
  const auto is_plain = [](const Affine& it) { return !it.weight.is_compact() && !it.weight.is_sharded(); };
  if (!pass.kernels->adds_gradients_in_place() && std::ranges::all_of(layers, is_plain)) {
    for (const Affine& layer : layers) outputs.push_back(plain_linear(input, layer));
    return outputs;
  }
  LinearCall call{input.size(1), needs_gradient(input)};
  Tensors inputs{input};
  for (const Affine& layer : layers) {
    inputs.insert(inputs.end(), {layer.weight.parameter(), layer.bias.values});
    if (call.products.emplace_back(layer, pass).trains_weight()) call.input = input.detach();
  }
  const auto forward = [&] {
    for (const Product& product : call.products)
      product.forward(input, outputs.emplace_back(input.new_empty({input.size(0), product.outputs()})));
    return std::move(outputs);
  };
  return several_with_backward(inputs, forward, call);
}

at::Tensor embedding(std::span<const Lookup> lookups, const Pass& pass) {
  const Kernels* const kernels = pass.kernels;
  if (!kernels->adds_gradients_in_place()) return kernels->look_up(lookups);
  Tensors tables;
  std::vector<std::pair<Lookup, GradientTotal>> totals;
  for (const Lookup& lookup : lookups) totals.emplace_back(lookup, tables.emplace_back(lookup.table));
  return with_backward(
      tables, [&] { return kernels->look_up(lookups); },
      [kernels, totals](const at::Tensor& gradient) {
        Tensors results;
        for (const auto& [lookup, of_table] : totals) {
          const at::Tensor total = of_table.start();
          if (total.defined()) kernels->add_to_table({total, lookup.ids, lookup.frozen_row}, gradient);
          results.push_back(of_table.for_autograd(total));
        }
        return results;
      });
}

}  // namespace lockstep
