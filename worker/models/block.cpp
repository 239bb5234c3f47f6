#include "worker/models/block.hpp"

#include <span>

namespace lockstep {

Block::Block(LayerFactory& factory, std::int64_t layer) {
  const Architecture& a = factory.architecture();
  const WeightNames& names = a.names;
  const BlockOptions& options = a.blocks.at(layer);
  const std::string at = names.prefix + names.layers + std::to_string(layer) + ".";
  const auto norm_if = [&](NormPlacement placement, const std::string& module) {
    return options.norms == placement ? factory.norm(at + module) : Norm{};
  };
  const std::size_t first_parameter = factory.parameters().size();
  factory.enter_block(layer);

  is_parallel_ = options.norms == NormPlacement::parallel;
  norms_sums_ = options.norms == NormPlacement::after;
  if (!options.skips_first_norm) {
    before_attention_ = is_parallel_  ? factory.norm(at + names.parallel_norm)
                        : norms_sums_ ? Norm{}
                                      : factory.norm(at + names.attention_norm);
  }
  std::optional<Linear> attention_input;
  std::optional<Linear> mlp_input;
  if (is_parallel_) {
    const Linear both =
        factory.linear({at + names.parallel_in}, a.hidden_size, 3 * a.hidden_size + 2 * a.intermediate_size,
                       {.bias = a.biases.query_key_value});
    attention_input = both.part(0, 3 * a.hidden_size);
    mlp_input = both.part(3 * a.hidden_size, 2 * a.intermediate_size);
  }
  attention_.emplace(factory, layer, at, attention_input);
  attention_dropout_ = factory.dropout(a.attention_output_dropout);
  after_attention_ = norm_if(NormPlacement::around, names.attention_output_norm);
  if (!is_parallel_) before_mlp_ = factory.norm(at + (norms_sums_ ? names.attention_norm : names.mlp_norm));
  mlp_.emplace(factory, options, at, mlp_input);
  after_mlp_ = norm_if(NormPlacement::around, names.mlp_output_norm);
  after_sum_ = norm_if(NormPlacement::after, names.mlp_norm);

  for (const Parameter& it : std::span(factory.parameters()).subspan(first_parameter))
    parameters_.push_back(it.value);
}

Hidden Block::forward(const Hidden& input, const BlockContext& context, const ReadRows& read,
                      bool makes_operand) const {
  using Stream = ResidualStep::Stream;
  const Kernels& kernels = *context.execution.kernels;
  const Pass pass = pass_over(context.tokens, read, context.execution);
  Hidden x = input;
  if (!reads_operand() || !x.operand.defined()) {
    x = kernels.residual_norm({{x.stream}, {}, {}, before_attention_, Stream::sum, /*makes_operand=*/true},
                              pass_over(context.tokens, {}, context.execution));
  }
  const auto normalised = [&](const Biased& output, const Norm& norm) {
    return norm.weight.defined() ? Biased{kernels.residual_norm({.x = output, .norm = norm}, pass).stream}
                                 : output;
  };
  const Biased attended = normalised((*attention_)(x.operand, context, read), after_attention_);
  const Hidden middle = kernels.residual_norm({attended, attention_dropout_, read.of(x.stream), before_mlp_,
                                               norms_sums_ ? Stream::norm : Stream::sum, !is_parallel_},
                                              pass);
  const Biased fed =
      normalised((*mlp_)(is_parallel_ ? read.of(x.operand) : middle.operand, pass), after_mlp_);
  return kernels.residual_norm(
      {fed, mlp_->output_dropout(), middle.stream, after_sum_, Stream::norm, makes_operand}, pass);
}

}  // namespace lockstep
