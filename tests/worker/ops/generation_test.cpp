#include <ATen/ops/tensor.h>

#include "tests/worker/ops/ops_fixture.hpp"
#include "worker/ops/cached_attention.hpp"

namespace lockstep::test {
namespace {

TEST_F(Ops, AttentionOnACacheGivesEachSamplesLastRowOfCausalAttention) {
  const std::vector<std::int64_t> ends{0, 1, 40, 57};
  const at::Tensor query = at::randn({57, 4L * 20});
  const at::Tensor key_value = at::randn({57, 2L * 2 * 20});
  const std::vector<std::int64_t> last{0, 39, 56};
  for (const AttentionMask mask :
       {AttentionMask{.causal = true}, {.causal = true, .window = 20}, {.causal = true, .alibi = true}}) {
    const AttentionLayout layout{
        .query_offsets = ends, .key_offsets = ends, .heads = 4, .key_value_heads = 2, .mask = mask};
    const at::Tensor expected =
        attention(query, key_value, layout, {}, {&reference_kernels()}).index_select(0, at::tensor(last));
    for (const bool fused : {false, true}) {
      const at::Tensor ours = kernels_for(fused)->attend_to_cache(
          query.index_select(0, at::tensor(last)), key_value, {last, {1, 39, 17}, mask.window, at::kCPU}, 4,
          mask.alibi ? alibi_slopes(4) : std::vector<float>());
      EXPECT_TRUE(ours.allclose(expected, 1e-5, 1e-5)) << describe(layout) << fused;
    }
  }
}

TEST_F(Ops, AProductOfFewRowsTakesAWeightInBf16AsItsFp32Values) {
  for (const auto& [rows, outputs, terms] : {std::tuple{1, 1, 1}, {7, 11, 37}, {32, 2003, 64}}) {
    const at::Tensor input = at::randn({rows, terms});
    const at::Tensor weight = at::randn({outputs, terms}).to(at::kBFloat16);
    const at::Tensor bias = at::randn({outputs});
    ASSERT_TRUE(cpu_kernels().widens_in_product(input, weight));
    const at::Tensor results = input.new_zeros({2, rows, outputs + 1});
    cpu_kernels().multiply(results[0].narrow(1, 0, outputs), input, weight.t(), bias);
    cpu_kernels().multiply(results[1].narrow(1, 0, outputs), input, weight.to(at::kFloat).t(), bias);
    EXPECT_TRUE(results[0].equal(results[1]));
    EXPECT_TRUE(
        results[0].narrow(1, 0, outputs).allclose(bias.addmm(input, weight.to(at::kFloat).t()), 1e-4, 1e-4));
    EXPECT_EQ(results.select(2, outputs).count_nonzero().item<std::int64_t>(), 0);
  }
}

// The rows are longer than any version's block of queries.
TEST_F(Ops, AttentionAddsALearnedBiasByDistanceAndGivesItsGradient) {
  const std::vector<std::int64_t> ends{0, 3, 143};
  const std::int64_t reach = bias_reach(ends);
  const auto plain = [&](const Tensors& in) {
    Tensors outputs;
    for (const std::size_t sample : {0, 1}) {
      const auto heads_of = [&](const at::Tensor& rows) {
        return rows.slice(0, ends[sample], ends[sample + 1]).unflatten(1, {2, 4}).transpose(0, 1);
      };
      const at::Tensor places = at::arange(ends[sample + 1] - ends[sample]);
      const at::Tensor bias = in[2].index_select(1, places.sub(places.unsqueeze(1)).add(reach).flatten());
      const at::Tensor scores = heads_of(in[0]).bmm(heads_of(in[1].chunk(2, 1)[0]).mT()).div(2);
      outputs.push_back(scores.add(bias.view_as(scores))
                            .softmax(-1)
                            .bmm(heads_of(in[1].chunk(2, 1)[1]))
                            .transpose(0, 1)
                            .flatten(1));
    }
    return at::cat(outputs);
  };
  for (const bool fused : {false, true}) {
    const auto ours = [&](const Tensors& in) {
      return attention(
          in[0], in[1],
          {.query_offsets = ends, .key_offsets = ends, .heads = 2, .mask = {.has_bias = true}, .bias = in[2]},
          {}, {kernels_for(fused)});
    };
    expect_same(ours, plain, {at::randn({143, 8}), at::randn({143, 16}), at::randn({2, 2 * reach + 1})});
  }
}

}  // namespace
}  // namespace lockstep::test
