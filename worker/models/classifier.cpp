#include "worker/models/classifier.hpp"

namespace lockstep {

Classifier::Classifier(const Architecture& architecture, std::int64_t outputs)
    : factory_(architecture),
      body_(factory_),
      input_dropout_(factory_.dropout(architecture.head_input_dropout)),
      dense_(factory_.linear({architecture.names.head_dense}, architecture.hidden_size,
                             architecture.hidden_size, Role::head)),
      dropout_(factory_.dropout(architecture.head_dropout)),
      output_(factory_.linear({architecture.names.head_output}, architecture.hidden_size, outputs,
                              Role::output)) {}

at::Tensor Classifier::forward(const PackedTokens& tokens, const Execution& execution) const {
  constexpr ReadRows rows = ReadRows::first_of_each_sample;
  const Pass pass = pass_over(tokens, rows, execution);
  const at::Tensor first = dropout_add(body_.forward(tokens, rows, execution), input_dropout_, pass);
  const at::Tensor pooled = activate(dense_(first, pass), factory_.architecture().head_activation);
  return output_(dropout_add(pooled, dropout_, pass), pass).to(at::kFloat);
}

}  // namespace lockstep
