#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>

#include "common/random.hpp"
#include "tests/simulated/kernels.hpp"
#include "tests/simulated/settings.hpp"

namespace lockstep::simulated {
namespace {

/// Attention over packed samples, by the textbook formula in fp32.
struct PackedAttention {
  at::Tensor query;  ///< [rows, heads, head size], as are the next two
  at::Tensor key;
  at::Tensor value;
  at::Tensor query_offsets;
  at::Tensor key_offsets;
  std::int64_t longest_query = 0;
  std::int64_t longest_key = 0;
  std::int64_t keys_before = -1;  ///< that a query sees; -1 for all
  std::int64_t keys_after = -1;
  double dropout = 0;
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;

  void check() const {
    for (const at::Tensor& it : {query, key, value}) {
      TORCH_CHECK(it.dim() == 3 && it.dtype() == query.dtype() && it.size(2) == query.size(2),
                  "packed attention needs [rows, heads, head size] of one type");
      const std::int64_t alignment = 16 / it.element_size();
      TORCH_CHECK(it.size(2) % 8 == 0 && it.stride(2) == 1 && it.stride(1) % alignment == 0 &&
                      it.stride(0) % alignment == 0 && it.storage_offset() % alignment == 0,
                  "packed attention needs each head aligned to 16 bytes");
    }
    TORCH_CHECK(key.sizes() == value.sizes() && query.size(1) % key.size(1) == 0 &&
                    query_offsets.sizes() == key_offsets.sizes(),
                "packed attention got queries, keys and values that do not fit each other");
    for (const auto& [offsets, rows, longest] : {std::tuple{query_offsets, query.size(0), longest_query},
                                                 std::tuple{key_offsets, key.size(0), longest_key}}) {
      TORCH_CHECK(offsets.scalar_type() == at::kInt && offsets.is_contiguous() &&
                      offsets[0].item<int>() == 0 && offsets[-1].item<int>() == rows,
                  "packed attention needs int32 offsets from 0 to the number of rows");
      TORCH_CHECK(offsets.diff().max().item<int>() <= longest, "a sample is longer than the longest");
    }
  }

  /// One sample's rows, as fp32 [heads of the query, rows, head size].
  at::Tensor rows_of(const at::Tensor& all, const at::Tensor& offsets, std::int64_t sample) const {
    const int* const starts = offsets.const_data_ptr<int>();
    return all.slice(0, starts[sample], starts[sample + 1])
        .to(at::kFloat)
        .repeat_interleave(query.size(1) / all.size(1), 1)
        .transpose(0, 1);
  }

  /// A shorter query is aligned to the end of the keys.
  at::Tensor weights_of(const at::Tensor& q, const at::Tensor& k) const {
    at::Tensor scores = q.bmm(k.mT()).div(std::sqrt(q.size(2)));
    const at::Tensor ahead =
        at::arange(k.size(1)).sub(at::arange(k.size(1) - q.size(1), k.size(1)).unsqueeze(1));
    if (keys_before >= 0) scores = scores.masked_fill(ahead.lt(-keys_before), -INFINITY);
    if (keys_after >= 0) scores = scores.masked_fill(ahead.gt(keys_after), -INFINITY);
    return scores.softmax(2);
  }

  /// The dropout of a sequence's weights [heads, rows, columns]. As in FlashAttention 2, each has eight bits
  /// from the seed, the offset + 32 (sequence x heads + head), its row and its column, and from nothing else.
  at::Tensor factors_of(std::int64_t sequence, at::IntArrayRef shape) const {
    at::Tensor factors = at::ones(shape);
    if (dropout == 0) return factors;
    auto* factor = factors.mutable_data_ptr<float>();
    const auto most_kept = static_cast<std::uint64_t>((1 - dropout) * 255);
    for (std::int64_t head = 0; head < shape[0]; ++head) {
      const std::uint64_t of_head = derive_key(seed, offset + 32 * (sequence * shape[0] + head));
      for (std::int64_t row = 0; row < shape[1]; ++row) {
        const std::uint64_t of_row = derive_key(of_head, row);
        for (std::int64_t column = 0; column < shape[2]; ++column)
          *factor++ = mix64(of_row + column) % 256 <= most_kept ? static_cast<float>(1 / (1 - dropout)) : 0;
      }
    }
    return factors;
  }

  /// The output; or with `gradient`, the gradients of the query, the key and the value.
  std::vector<at::Tensor> run(const at::Tensor& gradient = {}) const {
    check();
    TORCH_CHECK(!gradient.defined() || gradient.dtype() == query.dtype(), "the gradient has another type");
    if (settings().only_counts)
      return {at::empty_like(query), at::empty(key.sizes(), key.options()),
              at::empty(key.sizes(), key.options())};
    std::vector<std::vector<at::Tensor>> parts(gradient.defined() ? 3 : 1);
    for (std::int64_t sample = 0; sample + 1 < query_offsets.size(0); ++sample) {
      if (key_offsets[sample].equal(key_offsets[sample + 1])) continue;
      const at::Tensor q = rows_of(query, query_offsets, sample);
      const at::Tensor k = rows_of(key, key_offsets, sample);
      const at::Tensor v = rows_of(value, key_offsets, sample);
      const at::Tensor weights = weights_of(q, k);
      const at::Tensor kept = factors_of(sample, weights.sizes());
      if (!gradient.defined()) {
        parts[0].push_back(weights.mul(kept).bmm(v));
        continue;
      }
      const at::Tensor g = rows_of(gradient, query_offsets, sample);
      const at::Tensor by_weight = g.bmm(v.mT()).mul(kept);
      const at::Tensor by_score = by_weight.sub(by_weight.mul(weights).sum(2, /*keepdim=*/true))
                                      .mul(weights)
                                      .div(std::sqrt(q.size(2)));
      const auto by_key_head = [&](const at::Tensor& it) {
        return it.unflatten(0, {key.size(1), -1}).sum(1);
      };
      parts[0].push_back(by_score.bmm(k));
      parts[1].push_back(by_key_head(by_score.mT().bmm(q)));
      parts[2].push_back(by_key_head(weights.mul(kept).mT().bmm(g)));
    }
    std::vector<at::Tensor> results;
    results.reserve(parts.size());
    for (const std::vector<at::Tensor>& samples : parts)
      results.push_back(at::cat(samples, 1).transpose(0, 1).to(query.scalar_type()).contiguous());
    return results;
  }
};

void refuse_arguments(const Call& call, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const c10::IValue& given = call[name];
    TORCH_CHECK(given.isNone() || (given.isTensor() && !given.toTensor().defined()), call.op.schema().name(),
                " takes no ", name, " here");
  }
}

PackedAttention flash_problem(const Call& call, const at::Tensor& state) {
  TORCH_CHECK(settings().capability >= 80, "flash attention needs compute capability 8.0");
  TORCH_CHECK(call.tensor("query").element_size() == 2, "flash attention takes only fp16 and bf16");
  TORCH_CHECK(call.tensor("cum_seq_q").size(0) <= 65'536, "a grid is at most 65,535 blocks high");
  TORCH_CHECK(call["max_q"].toInt() > 1 || call.tensor("query").size(1) == call.tensor("key").size(1),
              "for single queries of grouped heads, this kernel's two passes differ in their layout");
  const at::Tensor query = call.tensor("query");
  const std::int64_t workspace_rows = query.size(0) + 128 * (call.tensor("cum_seq_q").size(0) - 1);
  TORCH_CHECK(workspace_rows * query.size(1) * ((query.size(2) + 31) / 32 * 32) < std::int64_t{1} << 31,
              "older versions index backward's workspace with an int");
  refuse_arguments(call, {"scale"});
  const auto window = [&](const char* side) { return call[side].toOptional<std::int64_t>().value_or(-1); };
  return {.query = call.tensor("query"),
          .key = call.tensor("key"),
          .value = call.tensor("value"),
          .query_offsets = call.tensor("cum_seq_q"),
          .key_offsets = call.tensor("cum_seq_k"),
          .longest_query = call["max_q"].toInt(),
          .longest_key = call["max_k"].toInt(),
          .keys_before = window("window_size_left"),
          .keys_after = call["is_causal"].toBool() ? 0 : window("window_size_right"),
          .dropout = call["dropout_p"].toDouble(),
          .seed = static_cast<std::uint64_t>(state[0].item<std::int64_t>()),
          .offset = static_cast<std::uint64_t>(state[1].item<std::int64_t>())};
}

PackedAttention efficient_problem(const Call& call) {
  refuse_arguments(call, {"bias", "scale", "window_size"});
  TORCH_CHECK(call["dropout_p"].toDouble() == 0,
              "with offsets, this kernel's two passes draw different masks");
  TORCH_CHECK(call.tensor("query").size(0) == 1, "with offsets, the batch must be 1");
  TORCH_CHECK(call.tensor("query").size(2) == call.tensor("key").size(2),
              "this kernel takes no grouped heads");
  const bool causal = call["custom_mask_type"].toInt() != 0;
  TORCH_CHECK(!causal || call.tensor("cu_seqlens_q").equal(call.tensor("cu_seqlens_k")),
              "a causal mask needs a query for each key here");
  return {.query = call.tensor("query")[0],
          .key = call.tensor("key")[0],
          .value = call.tensor("value")[0],
          .query_offsets = call.tensor("cu_seqlens_q"),
          .key_offsets = call.tensor("cu_seqlens_k"),
          .longest_query = call["max_seqlen_q"].toInt(),
          .longest_key = call["max_seqlen_k"].toInt(),
          .keys_after = causal ? 0 : -1};
}

}  // namespace

torch::jit::Stack flash_attention_forward(const Call& call) {
  refuse_arguments(call, {"alibi_slopes", "seqused_k"});
  const at::Tensor query = call.tensor("query");
  at::Generator generator = device_generator();
  const std::uint64_t offset = generator.get_offset();
  const at::Tensor state = at::tensor(
      {static_cast<std::int64_t>(generator.current_seed()), static_cast<std::int64_t>(offset)}, at::kLong);
  if (call["dropout_p"].toDouble() > 0)
    generator.set_offset(offset + 32 * (call.tensor("cum_seq_q").size(0) - 1) * query.size(1));
  return {flash_problem(call, state).run()[0], at::empty({query.size(1), query.size(0)}), state,
          at::empty({0}), at::empty({0})};
}

torch::jit::Stack flash_attention_backward(const Call& call) {
  const std::vector<at::Tensor> gradients =
      flash_problem(call, call.tensor("rng_state")).run(call.tensor("grad_out"));
  if (settings().fault == Fault::wrong_gradient) gradients[1].mul_(2);
  return {gradients[0], gradients[1], gradients[2]};
}

torch::jit::Stack efficient_attention_forward(const Call& call) {
  const PackedAttention problem = efficient_problem(call);
  // As in CUDA's kernel, what backward needs is padded to the longest sample.
  const at::Tensor log_sums = at::empty({problem.query_offsets.size(0) - 1, problem.query.size(1),
                                         call["compute_log_sumexp"].toBool() ? problem.longest_query : 0});
  return {problem.run()[0].unsqueeze(0), log_sums,
          at::empty({}, at::kLong),      at::empty({}, at::kLong),
          problem.longest_query,         problem.longest_key};
}

torch::jit::Stack efficient_attention_backward(const Call& call) {
  TORCH_CHECK(call.tensor("logsumexp").numel() > 0, "the forward pass did not keep its log-sum-exp");
  const PackedAttention problem = efficient_problem(call);
  const std::vector<at::Tensor> gradients = problem.run(call.tensor("grad_out_")[0]);
  return {gradients[0].unsqueeze(0), gradients[1].unsqueeze(0), gradients[2].unsqueeze(0), at::Tensor()};
}

}  // namespace lockstep::simulated
