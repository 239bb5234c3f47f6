#include "worker/ops/attention.hpp"

#include <bit>
#include <cmath>

#include "worker/ops/autograd.hpp"
#include "worker/ops/blockwise_attention.hpp"

namespace lockstep {
namespace {

/// A geometric series for the largest power of two of heads. The others take the terms halfway between its
/// first ones.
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
}

at::Tensor BlockwiseAttention::operator()(const at::Tensor& query, const at::Tensor& key_value,
                                          const AttentionLayout& layout, const Dropout& dropout,
                                          const Pass& pass) const {
  if (is_16_bit(query)) return (*this)(query.to(at::kFloat), key_value.to(at::kFloat), layout, dropout, pass);
  const AttentionCall call(query, key_value, layout, dropout, pass);
  return with_backward(
      {query, key_value}, [&] { return forward(call); },
      [call, differentiate = backward](const at::Tensor& gradient) {
        std::vector gradients = differentiate(call, gradient.contiguous());
        if (call.group() > 1)
          gradients[1] = gradients[1].unflatten(1, {-1, call.group(), call.head_size()}).sum(2).flatten(1);
        return gradients;
      });
}

at::Tensor attention(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                     const Dropout& dropout, const Pass& pass) {
  check_shapes(query, key_value, layout);
  return pass.kernels->attention(query, key_value, layout, dropout, pass);
}

}  // namespace lockstep
