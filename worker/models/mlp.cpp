#include "worker/models/mlp.hpp"

namespace lockstep {

Mlp::Mlp(LayerFactory& factory, const BlockOptions& options, const std::string& at,
         std::optional<Linear> fused_input)
    : activation_(factory.architecture().activation) {
  const Architecture& a = factory.architecture();
  const std::int64_t inner = a.intermediate_size;
  const std::vector<std::string>& modules = a.names.mlp_in;
  const Role role = a.has_new_mlps ? Role::head : Role::body;
  const auto make_input = [&](const std::string& module, std::int64_t outputs, bool bias) {
    return factory.linear({at + module}, a.hidden_size, outputs, {.bias = bias, .role = role});
  };
  if (!fused_input && options.gated && modules.size() == 1)
    fused_input = make_input(modules[0], 2 * inner, a.biases.mlp_in);
  input_ = fused_input ? fused_input->part(0, inner) : make_input(modules[0], inner, a.biases.mlp_in);
  if (options.gated) {
    multiplier_ = fused_input ? fused_input->part(inner, inner)
                              : make_input(modules[1], inner, a.biases.mlp_multiplier);
  }
  output_ = factory.linear({at + a.names.mlp_out}, inner, a.hidden_size,
                           {a.biases.mlp_out, a.init_std.residual, role});
  (a.drops_inside_mlp ? inner_dropout_ : output_dropout_) = factory.dropout(a.mlp_dropout);
}

at::Tensor Mlp::expand(const at::Tensor& input, const Pass& pass) const {
  if (!multiplier_) return pass.kernels->activate(input_.product(input, pass), activation_, {});
  const auto [activated, multiplier] = apply_both(input_, *multiplier_, input, pass);
  return pass.kernels->activate({activated}, activation_, multiplier);
}

Biased Mlp::operator()(const at::Tensor& input, const Pass& pass) const {
  at::Tensor inner = expand(input, pass);
  if (is_active(inner_dropout_, pass)) inner = drop_operand(inner, inner_dropout_, pass);
  return output_.product(inner, pass);
}

}  // namespace lockstep
