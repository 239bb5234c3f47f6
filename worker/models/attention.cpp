#include "worker/models/attention.hpp"

#include <numeric>

#include <ATen/ops/cat.h>

#include "worker/ops/attention.hpp"

namespace lockstep {
namespace {

/// Normalises each head of x [rows, heads * head size], and keeps its type.
at::Tensor norm_heads(const at::Tensor& x, const Norm& norm, const Pass& pass) {
  const ResidualStep step{.x = {x.reshape({-1, norm.weight.size(0)})},
                          .norm = norm,
                          .stream = ResidualStep::Stream::none,
                          .makes_operand = true};
  return pass.kernels->residual_norm(step, pass).operand.view(x.sizes());
}

}  // namespace

SelfAttention::SelfAttention(LayerFactory& factory, std::int64_t layer, const std::string& at,
                             const std::optional<Linear>& fused_input)
    : layer_(layer),
      heads_(factory.architecture().heads),
      key_value_heads_(factory.architecture().key_value_heads) {
  const Architecture& a = factory.architecture();
  const BlockOptions& options = a.blocks.at(layer);
  mask_ = {a.is_decoder, options.window, a.alibi, !a.names.relative_positions.empty()};
  rotary_ = options.rotary;
  query_scale_ = options.query_scale;
  make_input(factory, at, fused_input);
  if (!a.names.query_norm.empty()) {
    query_norm_ = factory.norm(at + a.names.query_norm, Role::body, a.head_size);
    key_norm_ = factory.norm(at + a.names.key_norm, Role::body, a.head_size);
  }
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

void SelfAttention::prepare(at::Tensor& query, at::Tensor& key_value, const BlockContext& context,
                            const ReadRows& asking, const Pass& pass) const {
  if (query_norm_.weight.defined()) {
    query = norm_heads(query, query_norm_, pass);
    const Tensors halves = key_value.chunk(2, 1);
    key_value = at::cat({norm_heads(halves[0], key_norm_, pass), halves[1]}, 1);
  }
  if (rotary_) {
    const Rotation& turn = context.rotations[*rotary_];
    query = rotate(query, {asking.of(turn.cos), asking.of(turn.sin), turn.unturned}, heads_, pass);
    key_value = rotate(key_value, turn, key_value_heads_, pass);
  }
  if (query_scale_ != 1) query = query.mul(query_scale_);
}

at::Tensor SelfAttention::attend(const at::Tensor& query, const at::Tensor& key_value, AttentionLayout layout,
                                 const BlockContext& context, const Pass& pass) const {
  if (const CacheUse* const use = context.cache) {
    const at::Tensor cache = use->cache[layer_].index_copy_(0, use->slots, key_value);
    if (!use->runs.empty()) {
      return pass.kernels->attend_to_cache(query, cache, use->runs.at(mask_.window), heads_,
                                           mask_.alibi ? alibi_slopes(heads_) : std::vector<float>());
    }
  }
  if (mask_.has_bias) layout.bias = context.relative_positions->bias(context.tokens, pass);
  return attention(query, key_value, layout, dropout_, pass);
}

Biased SelfAttention::operator()(const at::Tensor& input, const BlockContext& context,
                                 const ReadRows& read) const {
  const PackedTokens& tokens = context.tokens;
  const Execution& execution = context.execution;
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
    prepare(query, key_value, context, asking, pass);
    const at::Tensor all = attend(query, key_value, std::move(layout), context, pass);
    return has_few_queries ? all : read.of(all);
  }();  // which frees the queries, keys and values, in a pass without a graph
  return output_.product(attended, has_few_queries ? pass : pass_over(tokens, read, execution));
}

}  // namespace lockstep
