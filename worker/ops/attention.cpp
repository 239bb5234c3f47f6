#include "worker/ops/attention.hpp"

#include <bit>
#include <cmath>

#include <ATen/ops/empty_like.h>

#include "worker/ops/attention_backend.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/cpu/kernels.hpp"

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

cpu::AttentionProblem problem_of(const AttentionCall& call) {
  return {.query = call.query.const_data_ptr<float>(),
          .key_value = call.key_value.const_data_ptr<float>(),
          .query_offsets = call.layout.query_offsets,
          .key_offsets = call.layout.key_offsets,
          .heads = call.layout.heads,
          .key_value_heads = call.layout.heads / call.group(),
          .head_size = call.head_size(),
          .mask = call.layout.mask,
          .slopes = call.slopes,
          .dropout_keys =
              call.dropout_keys.defined() ? call.dropout_keys.const_data_ptr<std::int64_t>() : nullptr,
          .dropout = call.dropout};
}

at::Tensor cpu_forward(const AttentionCall& call) {
  at::Tensor output = at::empty_like(call.query);
  cpu::attention_forward(problem_of(call), output.mutable_data_ptr<float>());
  return output;
}

std::vector<at::Tensor> cpu_backward(const AttentionCall& call, const at::Tensor& gradient) {
  std::vector gradients{at::empty_like(call.query),
                        call.query.new_empty({call.key_value.size(0), 2 * call.query.size(1)})};
  cpu::attention_backward(problem_of(call), gradient.const_data_ptr<float>(),
                          gradients[0].mutable_data_ptr<float>(), gradients[1].mutable_data_ptr<float>());
  return gradients;
}

at::Tensor blockwise_attention(const at::Tensor& query, const at::Tensor& key_value,
                               const AttentionLayout& layout, const Dropout& dropout, const Pass& pass) {
  const AttentionCall call{query.contiguous(),
                           key_value.contiguous(),
                           layout,
                           dropout,
                           is_active(dropout, pass) ? pass.dropout_keys.contiguous() : at::Tensor(),
                           layout.mask.alibi ? alibi_slopes(layout.heads) : std::vector<float>()};
  TORCH_CHECK(!call.dropout_keys.defined() || call.dropout_keys.size(0) == query.size(0),
              "dropout needs a key per query");
  const bool fused = pass.uses_cpu_kernel(query);
  return with_backward(
      {query, key_value}, [&] { return fused ? cpu_forward(call) : reference_attention_forward(call); },
      [call, fused](const at::Tensor& gradient) {
        std::vector gradients =
            (fused ? cpu_backward : reference_attention_backward)(call, gradient.contiguous());
        if (call.group() > 1)
          gradients[1] = gradients[1].unflatten(1, {-1, call.group(), call.head_size()}).sum(2).flatten(1);
        return gradients;
      });
}

}  // namespace

at::Tensor attention(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                     const Dropout& dropout, const Pass& pass) {
  check_shapes(query, key_value, layout);
  if (pass.gpu != GpuKernels::none) {
    const GpuAttention kernel =
        choose_gpu_attention(layout, {.cuda = query.is_cuda(),
                                      .flash = pass.gpu == GpuKernels::all && is_16_bit(query),
                                      .drops = is_active(dropout, pass),
                                      .head_size = query.size(1) / layout.heads});
    if (kernel != GpuAttention::blockwise)
      return gpu_attention(kernel, query, key_value, layout, seed_dropout(dropout, pass, query.device()));
  }
  // Both back ends sum in fp32, as flash attention does.
  if (is_16_bit(query))
    return blockwise_attention(query.to(at::kFloat), key_value.to(at::kFloat), layout, dropout, pass);
  return blockwise_attention(query, key_value, layout, dropout, pass);
}

}  // namespace lockstep
