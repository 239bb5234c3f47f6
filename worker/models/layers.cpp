#include "worker/models/layers.hpp"

#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/zeros.h>

namespace lockstep {

at::Tensor LayerNorm::operator()(const at::Tensor& x) const {
  return at::layer_norm(x, weight.sizes(), weight, bias, eps);
}

at::Tensor activate(const at::Tensor& x, Activation activation) {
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

Linear LayerFactory::linear(const std::vector<std::string>& modules, std::int64_t in, std::int64_t out,
                            Role role) {
  const std::int64_t rows = out * std::ssize(modules);
  return {add(modules, ".weight", {rows, in}, normal(), role), add(modules, ".bias", {rows}, {}, role)};
}

LayerNorm LayerFactory::norm(const std::string& module) {
  const std::int64_t size = architecture_.hidden_size;
  return {add({module}, ".weight", {size}, {.value = 1}, Role::body),
          add({module}, ".bias", {size}, {}, Role::body), architecture_.norm_eps};
}

Embedding LayerFactory::embedding(const std::string& module, std::int64_t rows, const Init& init, Role role) {
  return {add({module}, ".weight", {rows, architecture_.hidden_size}, init, role), init.zero_row};
}

at::Tensor LayerFactory::add(std::vector<std::string> modules, const char* suffix, at::IntArrayRef shape,
                             const Init& init, Role role) {
  for (std::string& name : modules) name += suffix;
  at::Tensor value = at::zeros({}).expand(shape).variable_data();
  parameters_.push_back({value, std::move(modules), init, role});
  return value;
}

}  // namespace lockstep
