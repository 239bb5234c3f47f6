#pragma once

#include <map>

#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>
#include <gtest/gtest.h>

#include "worker/ops/attention.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/pooled_memory.hpp"

namespace lockstep::test {

using Function = std::function<at::Tensor(const Tensors&)>;

inline const Kernels* kernels_for(bool fused) { return fused ? &cpu_kernels() : &reference_kernels(); }

class Ops : public ::testing::Test {
 protected:
  Ops() { at::manual_seed(17); }

  static at::Tensor keys(std::int64_t rows) { return at::randint(std::int64_t{1} << 32, {rows}, at::kLong); }

  /// While it lives, new tensors may take that much.
  static MemoryBudget allow_megabytes(std::int64_t megabytes) {
    pool_cpu_tensors();
    return MemoryBudget(tensor_bytes() + megabytes * 1'000'000);
  }

  /// A parameter with a gradient of ones from earlier steps.
  static at::Tensor frozen(const at::Tensor& values) {
    at::Tensor parameter = values.clone();
    parameter.mutable_grad() = at::ones(values.sizes());
    return parameter;
  }

  /// The output, then each input's gradient, which starts from ones as if from an earlier micro-batch.
  static Tensors differentiate(const Function& function, const Tensors& inputs, at::TensorOptions type) {
    Tensors leaves;
    for (const at::Tensor& input : inputs) {
      leaves.push_back(input.to(type).clone().requires_grad_(true));
      leaves.back().mutable_grad() = at::zeros_like(leaves.back()).add(1);
    }
    Tensors results{function(leaves)};
    results[0].backward(
        at::arange(results[0].numel(), at::kDouble).sin().view(results[0].sizes()).to(results[0].options()));
    for (const at::Tensor& leaf : leaves) results.push_back(leaf.grad());
    return results;
  }

  /// `ours` in that type against `plain` in fp64 on the CPU, forward and backward.
  static void expect_same(const Function& ours, const Function& plain, const Tensors& inputs,
                          at::TensorOptions type = at::kFloat, double tolerance = 1e-5) {
    const Tensors got = differentiate(ours, inputs, type);
    const Tensors expected = differentiate(plain, inputs, at::kDouble);
    for (std::size_t i = 0; i < got.size(); ++i) {
      ASSERT_EQ(got[i].sizes(), expected[i].sizes());
      const auto scale = std::max(1.0, expected[i].abs().max().item<double>());
      EXPECT_LT(got[i].cpu().sub(expected[i]).abs().max().item<double>(), tolerance * scale)
          << "result " << i;
    }
  }
};

/// ALiBi's slopes, as MosaicBERT has them.
inline at::Tensor slopes_of(std::int64_t heads) {
  const std::map<std::int64_t, std::vector<double>> exponents{
      {1, {8}},
      {3, {4, 8, 2}},
      {4, {2, 4, 6, 8}},
      {6, {2, 4, 6, 8, 1, 3}},
      {12, {1, 2, 3, 4, 5, 6, 7, 8, 0.5, 1.5, 2.5, 3.5}}};
  return at::tensor(exponents.at(heads), at::kDouble).neg().exp2();
}

/// The textbook formula with a whole matrix of scores, one sample at a time, differentiated by autograd.
inline at::Tensor plain_attention(const Tensors& in, const AttentionLayout& layout, const Dropout& dropout,
                                  const at::Tensor& keys) {
  const std::int64_t head_size = in[0].size(1) / layout.heads;
  const auto by_head = [&](const at::Tensor& x) {
    return x.unflatten(1, {layout.heads, -1}).transpose(0, 1);
  };
  const auto by_query_head = [&](const at::Tensor& x) {
    const at::Tensor heads = x.unflatten(1, {-1, head_size}).transpose(0, 1);
    return heads.repeat_interleave(layout.heads / heads.size(0), 0);
  };
  Tensors outputs;
  for (std::size_t i = 0; i + 1 < layout.key_offsets.size(); ++i) {
    const auto rows = [&](const at::Tensor& all, const auto& offsets) {
      return all.slice(0, offsets[i], offsets[i + 1]);
    };
    const Tensors key_value = rows(in[1], layout.key_offsets).chunk(2, 1);
    at::Tensor scores = by_head(rows(in[0], layout.query_offsets))
                            .matmul(by_query_head(key_value[0]).mT())
                            .div(std::sqrt(head_size));
    const at::Tensor behind = at::arange(scores.size(1)).unsqueeze(1).sub(at::arange(scores.size(2)));
    if (layout.mask.alibi) scores = scores.sub(slopes_of(layout.heads).view({-1, 1, 1}).mul(behind.abs()));
    if (layout.mask.causal) scores = scores.masked_fill(behind.lt(0), -INFINITY);
    if (layout.mask.window >= 0) scores = scores.masked_fill(behind.abs().gt(layout.mask.window), -INFINITY);
    const at::Tensor mask = dropout_factors(dropout, rows(keys, layout.query_offsets),
                                            at::arange(layout.heads * scores.size(2), at::kLong));
    outputs.push_back(
        scores.softmax(2).mul(by_head(mask)).matmul(by_query_head(key_value[1])).transpose(0, 1).flatten(1));
  }
  return at::cat(outputs);
}

/// Each kind of mask, alone and with the others, and windows from none but the query to more than any sample.
inline std::vector<AttentionMask> position_masks() {
  return {{.causal = true},
          {.window = 0},
          {.window = 19},
          {.window = 1000},
          {.causal = true, .window = 40},
          {.alibi = true},
          {.causal = true, .alibi = true},
          {.window = 7, .alibi = true}};
}

inline std::string describe(const AttentionLayout& layout) {
  return c10::str("causal ", layout.mask.causal, ", window ", layout.mask.window, ", ALiBi ",
                  layout.mask.alibi, ", ", layout.key_value_heads, " of ", layout.heads, " heads");
}

/// Logits through a linear layer, with the weight in[1] and the bias in[2] if there is one.
inline at::Tensor plain_losses(const Tensors& in, const at::Tensor& targets) {
  const at::Tensor logits = in[0].mm(in[1].t());
  return (in.size() > 2 ? logits.add(in[2]) : logits)
      .log_softmax(1)
      .gather(1, targets.unsqueeze(1))
      .squeeze(1)
      .neg();
}

/// Heads of 8, as transformers turns them.
inline at::Tensor plain_rotation(const at::Tensor& x, const at::Tensor& positions, std::int64_t heads) {
  const at::Tensor angles =
      positions.to(at::kDouble).outer(at::tensor({1.0, 0.5, 0.125, 0.0625}, at::kDouble)).repeat({1, 2});
  Tensors parts;
  for (std::int64_t head = 0; head < heads; ++head) {
    const at::Tensor whole = x.narrow(1, 8 * head, 8);
    const at::Tensor swapped = at::cat({whole.slice(1, 4).neg(), whole.slice(1, 0, 4)}, 1);
    parts.push_back(whole.mul(angles.cos()).add(swapped.mul(angles.sin())));
  }
  parts.push_back(x.slice(1, 8 * heads));
  return at::cat(parts, 1);
}

}  // namespace lockstep::test
