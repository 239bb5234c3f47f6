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
#include "worker/ops/linear.hpp"

namespace lockstep {
namespace {

using Tensors = std::vector<at::Tensor>;
using Function = std::function<at::Tensor(const Tensors&)>;

class Ops : public ::testing::Test {
 protected:
  Ops() { at::manual_seed(17); }

  static at::Tensor keys(std::int64_t rows) { return at::randint(std::int64_t{1} << 32, {rows}, at::kLong); }

  /// The output, then each input's gradient, which starts from ones as if from an earlier micro-batch.
  static Tensors differentiate(const Function& function, const Tensors& inputs, at::ScalarType type) {
    Tensors leaves;
    for (const at::Tensor& input : inputs) {
      leaves.push_back(input.to(type).clone().requires_grad_(true));
      leaves.back().mutable_grad() = at::zeros_like(leaves.back()).add(1);
    }
    Tensors results{function(leaves)};
    results[0].backward(at::arange(results[0].numel(), type).sin().view(results[0].sizes()));
    for (const at::Tensor& leaf : leaves) results.push_back(leaf.grad());
    return results;
  }

  /// `ours` in fp32 against `plain` in fp64, forward and backward.
  static void expect_same(const Function& ours, const Function& plain, const Tensors& inputs) {
    const Tensors got = differentiate(ours, inputs, at::kFloat);
    const Tensors expected = differentiate(plain, inputs, at::kDouble);
    for (std::size_t i = 0; i < got.size(); ++i) {
      ASSERT_EQ(got[i].sizes(), expected[i].sizes());
      const auto scale = std::max(1.0, expected[i].abs().max().item<double>());
      EXPECT_LT(got[i].sub(expected[i]).abs().max().item<double>(), 1e-5 * scale) << "result " << i;
    }
  }
};

/// The textbook formula, one sample at a time, differentiated by autograd.
at::Tensor plain_attention(const Tensors& in, const AttentionLayout& layout, const Dropout& dropout,
                           const at::Tensor& keys) {
  Tensors outputs;
  for (std::size_t i = 0; i + 1 < layout.key_offsets.size(); ++i) {
    const auto rows = [&](const at::Tensor& all, const auto& offsets) {
      return all.slice(0, offsets[i], offsets[i + 1]);
    };
    const auto by_head = [&](const at::Tensor& x) {
      return x.reshape({x.size(0), layout.heads, -1}).transpose(0, 1);
    };
    const at::Tensor query = by_head(rows(in[0], layout.query_offsets));
    const Tensors key_value = rows(in[1], layout.key_offsets).chunk(2, 1);
    const at::Tensor scores = query.matmul(by_head(key_value[0]).mT()).div(std::sqrt(query.size(2)));
    const at::Tensor mask =
        dropout_factors(dropout, rows(keys, layout.query_offsets), layout.heads * scores.size(2));
    outputs.push_back(
        scores.softmax(2).mul(by_head(mask)).matmul(by_head(key_value[1])).transpose(0, 1).flatten(1));
  }
  return at::cat(outputs);
}

TEST_F(Ops, AttentionMatchesTheFormulaAtAwkwardSizes) {
  const std::vector<std::int64_t> offsets{0, 1, 3, 20, 53, 190};
  for (const AttentionLayout& layout :
       {AttentionLayout{offsets, offsets, 3}, {{0, 1, 2, 3, 4, 5}, offsets, 3}}) {
    for (const std::int64_t head_size : {5, 32}) {
      const Tensors inputs{at::randn({layout.query_offsets.back(), 3 * head_size}).mul(3),
                           at::randn({190, 6 * head_size})};
      const at::Tensor row_keys = keys(inputs[0].size(0));
      for (const Dropout dropout : {Dropout{0, 1}, Dropout{0.3, 1}}) {
        for (const bool fused : {true, false}) {
          expect_same(
              [&](const Tensors& in) { return attention(in[0], in[1], layout, dropout, {fused, row_keys}); },
              [&](const Tensors& in) { return plain_attention(in, layout, dropout, row_keys); }, inputs);
        }
      }
    }
  }
}

TEST_F(Ops, AttentionTakesHugeScoresAndPassesOnANan) {
  const AttentionLayout layout{{0, 9}, {0, 9}, 1};
  const at::Tensor query = at::randn({9, 4}).mul(1e4);
  const at::Tensor key_value = at::randn({9, 8});
  const at::Tensor expected = plain_attention({query, key_value}, layout, {}, keys(9));
  EXPECT_TRUE(attention(query, key_value, layout, {}, {}).allclose(expected, 1e-4, 1e-4));
  key_value[3][0] = std::nan("");
  EXPECT_TRUE(attention(query, key_value, layout, {}, {}).isnan().all().item<bool>());
}

TEST_F(Ops, TheDropoutKernelDrawsTheReferenceMask) {
  const Dropout dropout{0.1, 4};
  const at::Tensor row_keys = keys(700);
  expect_same([&](const Tensors& in) { return dropout_add(in[0], dropout, {true, row_keys}, in[1]); },
              [&](const Tensors& in) { return dropout_add(in[0], dropout, {false, row_keys}, in[1]); },
              {at::randn({700, 67}), at::randn({700, 67})});
}

TEST_F(Ops, DropoutIsUnbiasedAndIndependentAcrossRowsColumnsAndSites) {
  const at::Tensor row_keys = at::arange(1000, at::kLong);  // the least random keys there could be
  const auto mask = [&](std::uint32_t site) {
    return dropout_add(at::ones({1000, 1000}), {0.25, site}, {true, row_keys});
  };
  const at::Tensor first = mask(0);
  // Of a million independent factors with mean 1, and of their products, the means stray by under 0.001.
  EXPECT_NEAR(first.eq(0).sum().item<double>() / 1e6, 0.25, 0.002);
  EXPECT_NEAR(first.mean().item<double>(), 1, 0.003);
  for (const at::Tensor& other : {mask(1), first.roll(1, 0), first.roll(1, 1)}) {
    EXPECT_NEAR(first.mul(other).mean().item<double>(), 1, 0.004);
  }
}

TEST_F(Ops, LinearAddsToTheGradientsOfItsOutputsOnly) {
  expect_same([](const Tensors& in) { return linear(in[0], in[1], in[2], {5, 10}, {}); },
              [](const Tensors& in) { return in[0].mm(in[1].t()).add(in[2]).slice(1, 5, 15); },
              {at::randn({7, 11}), at::randn({15, 11}), at::randn({15})});
}

TEST_F(Ops, EmbeddingSumsRepeatedRowsAndLeavesThePaddingRow) {
  const at::Tensor ids = at::tensor({3, 1, 3, 0, 1, 3}, at::kLong);
  expect_same([&](const Tensors& in) { return embedding(in[0], ids, 1, {true, {}}); },
              [&](const Tensors& in) { return embedding(in[0], ids, 1, {false, {}}); }, {at::randn({5, 9})});
}

}  // namespace
}  // namespace lockstep
