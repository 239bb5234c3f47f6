#include "worker/ops/attention.hpp"

#include <bit>
#include <cmath>

#include <ATen/ops/constant_pad_nd.h>

#include "worker/ops/autograd.hpp"
#include "worker/ops/blockwise_attention.hpp"

namespace lockstep {

// A geometric series for the largest power of two of heads. The others take the terms halfway between its
// first ones.
std::vector<float> alibi_slopes(std::int64_t heads) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(heads)));
  std::vector<float> slopes;
  for (std::int64_t head = 0; head < heads; ++head) {
    const std::int64_t half_steps = head < power ? 2 * head + 2 : 2 * (head - power) + 1;
    slopes.push_back(
        static_cast<float>(std::exp2(-4.0 * static_cast<double>(half_steps) / static_cast<double>(power))));
  }
  return slopes;
}

std::int64_t bias_reach(std::span<const std::int64_t> offsets) {
  constexpr std::int64_t padding = 16;
  std::int64_t longest = 0;
  for (std::size_t i = 1; i < offsets.size(); ++i) longest = std::max(longest, offsets[i] - offsets[i - 1]);
  return longest + padding;
}

namespace {

void check_shapes(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout) {
  const std::int64_t shared = layout.key_value_heads > 0 ? layout.key_value_heads : layout.heads;
  TORCH_CHECK(query.size(0) == layout.query_offsets.back() &&
                  key_value.size(0) == layout.key_offsets.back() && query.size(1) % layout.heads == 0 &&
                  layout.heads % shared == 0 &&
                  key_value.size(1) == 2 * shared * (query.size(1) / layout.heads),
              "attention got queries ", query.sizes(), " and keys with values ", key_value.sizes(),
              ", which do not fit its offsets, ", layout.heads, " heads and ", shared, " key-value heads");
  TORCH_CHECK(layout.mask.is_position_free() || layout.query_offsets == layout.key_offsets,
              "attention with a mask that depends on positions needs a query for each key");
  TORCH_CHECK(
      layout.mask.has_bias == layout.bias.defined() &&
          (!layout.bias.defined() ||
           layout.bias.sizes() == at::IntArrayRef({layout.heads, 2 * bias_reach(layout.key_offsets) + 1})),
      "attention's bias does not fit its mask, heads and samples");
}

}  // namespace

AttentionCall::AttentionCall(const at::Tensor& queries, const at::Tensor& keys_and_values,
                             AttentionLayout given, const Dropout& site, const Pass& pass)
    : query(queries.detach().contiguous()),
      key_value(keys_and_values.detach().contiguous()),
      layout(std::move(given)),
      dropout(site),
      dropout_keys(is_active(dropout, pass) ? pass.dropout_keys.contiguous() : at::Tensor()),
      slopes(layout.mask.alibi ? alibi_slopes(layout.heads) : std::vector<float>()) {
  TORCH_CHECK(!dropout_keys.defined() || dropout_keys.size(0) == query.size(0),
              "dropout needs a key per query");
  if (layout.bias.defined()) layout.bias = layout.bias.detach().contiguous();
}

at::Tensor AttentionCall::bias_between(std::int64_t first_query, std::int64_t queries, std::int64_t first_key,
                                       std::int64_t keys) const {
  const std::int64_t first = layout.bias.size(1) / 2 + first_key - (first_query + queries - 1);
  return layout.bias.narrow(1, first, queries + keys - 1).unfold(1, keys, 1).flip(1);
}

// Rows that are read again one element shorter each move right by one, which turns diagonals into columns.
void AttentionCall::add_to_bias(const at::Tensor& total, const at::Tensor& gradient, std::int64_t first_query,
                                std::int64_t first_key) {
  const std::int64_t queries = gradient.size(1);
  const std::int64_t diagonals = queries + gradient.size(2) - 1;
  const at::Tensor rows = at::constant_pad_nd(gradient.flip(1), {0, queries}).flatten(1);
  total.narrow(1, total.size(1) / 2 + first_key - (first_query + queries - 1), diagonals)
      .add_(rows.narrow(1, 0, queries * diagonals).unflatten(1, {queries, diagonals}).sum(1));
}

at::Tensor BlockwiseAttention::operator()(const at::Tensor& query, const at::Tensor& key_value,
                                          const AttentionLayout& layout, const Dropout& dropout,
                                          const Pass& pass) const {
  if (is_16_bit(query)) return (*this)(query.to(at::kFloat), key_value.to(at::kFloat), layout, dropout, pass);
  const AttentionCall call(query, key_value, layout, dropout, pass);
  return with_backward(
      {query, key_value, layout.bias}, [&] { return forward(call); },
      [call, differentiate = backward](const at::Tensor& gradient) {
        std::vector gradients = differentiate(call, gradient.contiguous());
        if (call.group() > 1)
          gradients[1] = gradients[1].unflatten(1, {-1, call.group(), call.head_size()}).sum(2).flatten(1);
        gradients.resize(3);
        return gradients;
      });
}

at::Tensor attention(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                     const Dropout& dropout, const Pass& pass) {
  check_shapes(query, key_value, layout);
  return pass.kernels->attention(query, key_value, layout, dropout, pass);
}

}  // namespace lockstep
