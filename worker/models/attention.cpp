#include "worker/models/attention.hpp"

#include <numeric>

#include "worker/ops/attention.hpp"

namespace lockstep {

SelfAttention::SelfAttention(LayerFactory& factory, const BlockOptions& options, const std::string& at,
                             const std::optional<Linear>& fused_input)
    : mask_{factory.architecture().is_decoder, options.window, factory.architecture().alibi},
      heads_(factory.architecture().heads),
      key_value_heads_(factory.architecture().key_value_heads),
      rotary_(options.rotary),
      query_scale_(options.query_scale) {
  const Architecture& a = factory.architecture();
  make_input(factory, at, fused_input);
  dropout_ = factory.dropout(a.attention_dropout);
  output_ = factory.linear({at + a.names.attention_output}, a.heads * a.head_size, a.hidden_size,
                           {a.biases.attention_output, a.init_std.residual});
}

void SelfAttention::make_input(LayerFactory& factory, const std::string& at, std::optional<Linear> fused) {
  const Architecture& a = factory.architecture();
  const std::int64_t queries = a.heads * a.head_size;
  const std::int64_t keys = a.key_value_heads * a.head_size;
  const LinearOptions options{.bias = a.biases.query_key_value};
  std::vector<std::string> modules = a.names.query_key_value;
  for (std::string& module : modules) module.insert(0, at);
  if (!fused && modules.size() > 1 && keys != queries) {  // a parameter's names share its rows evenly
    query_ = factory.linear({modules[0]}, a.hidden_size, queries, options);
    key_value_ = factory.linear({modules[1], modules[2]}, a.hidden_size, keys, options);
    return;
  }
  if (!fused)
    fused = factory.linear(modules, a.hidden_size, (queries + 2 * keys) / std::ssize(modules), options);
  query_ = fused->part(0, queries);
  key_value_ = fused->part(queries, 2 * keys);
}

Biased SelfAttention::operator()(const at::Tensor& input, const BlockContext& context,
                                 const ReadRows& read) const {
  const auto& [tokens, rotations, execution] = context;
  AttentionLayout layout{tokens.offsets,        tokens.offsets,   heads_, tokens.device_offsets,
                         tokens.device_offsets, key_value_heads_, mask_,  tokens.places};
  // Only the rows that are read need queries. But unless each sample has one, the host would have to ask the
  // device how many it has.
  const bool has_few_queries = read.one_per_sample && mask_.is_position_free();
  if (has_few_queries) {
    std::iota(layout.query_offsets.begin(), layout.query_offsets.end(), 0);
    layout.device_query_offsets.reset();
  }
  const ReadRows asking = has_few_queries ? read : ReadRows{};
  const Pass pass = pass_over(tokens, asking, execution);

  const at::Tensor attended = [&] {
    auto [query, key_value] = has_few_queries ? std::pair(query_(read.of(input), pass),
                                                          key_value_(input, pass_over(tokens, {}, execution)))
                                              : apply_both(query_, key_value_, input, pass);
    if (rotary_) {
      const Rotation& turn = rotations[*rotary_];
      query = rotate(query, {asking.of(turn.cos), asking.of(turn.sin)}, heads_, pass);
      key_value = rotate(key_value, turn, key_value_heads_, pass);
    }
    if (query_scale_ != 1) query = query.mul(query_scale_);
    const at::Tensor all = attention(query, key_value, layout, dropout_, pass);
    return has_few_queries ? all : read.of(all);
  }();  // which frees the queries, keys and values, in a pass without a graph
  return output_.product(attended, has_few_queries ? pass : pass_over(tokens, read, execution));
}

}  // namespace lockstep
