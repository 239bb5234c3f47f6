#include <numeric>

#include "tests/worker/ops/gpu_fixture.hpp"
#include "worker/ops/cuda/attention.hpp"
#include "worker/ops/cuda/kernels.hpp"

namespace lockstep::test {
namespace {

class GpuAttention : public GpuOps {
 protected:
  AttentionLayout layout_of(const std::vector<std::int64_t>& queries, AttentionMask mask = {},
                            std::int64_t key_value_heads = 0) const {
    return {queries, offsets, 3, send(queries), send(offsets), key_value_heads, mask, {5, {0, 1, 4, 5, 9}}};
  }

  std::vector<const Kernels*> kernels() const {
    if (device.has_bf16()) return {&cuda::kernels(true), &cuda::kernels(false)};
    return {&cuda::kernels(false)};
  }

  Pass training(const Kernels* gpu, std::int64_t rows = 190) const {
    return {gpu, send(row_keys.slice(0, 0, rows))};
  }

  void expect_the_formula(const AttentionLayout& layout, const Tensors& inputs) const {
    for (const Kernels* gpu : kernels()) {
      for (const auto& [type, tolerance] : types()) {
        SCOPED_TRACE(c10::str(describe(layout), ", ", inputs[0].size(1), " columns, ", type, ", kernels ",
                              gpu == &cuda::kernels(true) ? "with flash" : "without flash"));
        expect_same([&](const Tensors& in) { return attention(in[0], in[1], layout, {}, training(gpu)); },
                    [&](const Tensors& in) { return plain_attention(in, layout, {}, row_keys); }, inputs,
                    on_gpu(type), tolerance);
      }
    }
  }

  const std::vector<std::int64_t> offsets{0, 1, 3, 20, 53, 190};
  const at::Tensor row_keys = keys(190);
};

TEST_F(GpuAttention, MatchesTheFormula) {
  for (const AttentionLayout& layout : {layout_of(offsets), layout_of({0, 1, 2, 3, 4, 5})}) {
    for (const std::int64_t head_size : {5, 32, 64}) {
      expect_the_formula(
          layout, {at::randn({layout.query_offsets.back(), 3 * head_size}), at::randn({190, 6 * head_size})});
    }
  }
  expect_the_formula(layout_of({0, 1, 2, 3, 4, 5}, {}, 1), {at::randn({5, 96}), at::randn({190, 64})});
}

TEST_F(GpuAttention, MatchesTheFormulaWithMasksAndGroupedHeads) {
  for (const AttentionMask& mask : position_masks()) {
    for (const auto& [shared, size] : {std::array<std::int64_t, 2>{1, 32}, {3, 8}, {1, 5}})
      expect_the_formula(layout_of(offsets, mask, shared),
                         {at::randn({190, 3 * size}), at::randn({190, 2 * shared * size})});
  }
}

// The smaller bounds split the groups of samples, and then each sample's queries.
TEST_F(GpuAttention, DrawsTheCpusMasksWhenPaddedInTilesOfAnySize) {
  std::vector<AttentionLayout> layouts{layout_of(offsets, {}, 1), layout_of({0, 1, 2, 3, 4, 5}, {}, 1)};
  for (const AttentionMask& mask : position_masks()) layouts.push_back(layout_of(offsets, mask, 1));
  const Dropout dropout{0.3, 2};
  for (const AttentionLayout& layout : layouts) {
    for (const std::int64_t most_scores : {1 << 20, 9000, 2000}) {
      SCOPED_TRACE(c10::str(describe(layout), ", ", most_scores, " scores"));
      const std::int64_t queries = layout.query_offsets.back();
      const Pass pass = training(kernels()[0], queries);
      expect_same(
          [&](const Tensors& in) {
            return cuda::padded_attention(in[0], in[1], layout, dropout, pass, most_scores);
          },
          [&](const Tensors& in) { return plain_attention(in, layout, dropout, row_keys); },
          {at::randn({queries, 24}), at::randn({190, 16})}, on_gpu(), 2e-5);
    }
  }
}

TEST_F(GpuAttention, GivesAKernelOnlyTheMasksThatItComputes) {
  using enum cuda::AttentionKernel;
  struct Case {
    AttentionMask mask;
    cuda::AttentionKernel with_flash, without;
  };
  // The longest sample has 137 tokens.
  for (const Case& expected : {Case{{}, flash, memory_efficient},
                               {{.causal = true}, flash, memory_efficient},
                               {{.window = 135}, flash, padded},
                               {{.window = 136}, flash, memory_efficient},
                               {{.causal = true, .window = 0}, flash, padded},
                               {{.alibi = true}, padded, padded}}) {
    const AttentionLayout layout = layout_of(offsets, expected.mask);
    SCOPED_TRACE(describe(layout));
    EXPECT_EQ(cuda::choose_attention(layout, {.flash = true, .drops = true, .head_size = 64}),
              expected.with_flash);
    EXPECT_EQ(cuda::choose_attention(layout, {.head_size = 64}), expected.without);
    EXPECT_EQ(cuda::choose_attention(layout, {.drops = true, .head_size = 64}), padded);
    EXPECT_EQ(cuda::choose_attention(layout, {.flash = true, .head_size = 20}), padded);
  }
}

// The output is linear in the values. So <output, g> equals <values, their gradient>, if both passes drew
// the same mask.
TEST_F(GpuAttention, DropsTheSameWeightsInBothPasses) {
  for (const AttentionMask mask : {AttentionMask{}, {.causal = true}, {.window = 19}}) {
    for (const Kernels* gpu : kernels()) {
      for (const auto& [type, tolerance] : types()) {
        const at::Tensor query = at::randn({190, 96}).to(on_gpu(type));
        const at::Tensor key_value = at::randn({190, 192}).to(on_gpu(type)).requires_grad_(true);
        const auto attend = [&](double probability) {
          return attention(query, key_value, layout_of(offsets, mask), {probability, 1}, training(gpu));
        };
        const at::Tensor output = attend(0.5);
        output.backward(output.detach());
        const at::Tensor products = key_value.grad().to(at::kDouble).mul(key_value).slice(1, 96);
        EXPECT_NEAR(products.sum().div(output.to(at::kDouble).square().sum()).item<double>(), 1, tolerance);
        EXPECT_GT(output.sub(attend(0)).abs().max().item<double>(), 0.5);
      }
    }
  }
}

TEST_F(GpuAttention, FlashDropsByASamplesPlaceWhateverIsBesideIt) {
  if (!device.has_bf16()) GTEST_SKIP() << "this GPU has no flash attention";
  const Tensors inputs{at::randn({190, 96}), at::randn({190, 64})};
  const auto run = [&](const Function& function) {
    return differentiate(function, inputs, on_gpu(at::kHalf));
  };
  // A near place, one that needs a call of its own, and one past the height of a grid.
  const std::vector<std::int64_t> places{3, 4, 90, 2000, 100'000};
  const auto together = [&](const SamplePlaces& given, std::uint32_t site) {
    AttentionLayout layout = layout_of(offsets, {}, 1);
    layout.places = given;
    return run([&](const Tensors& in) { return cuda::flash_attention(in[0], in[1], layout, {0.5, site}); });
  };
  const Tensors alone = run([&](const Tensors& in) {
    Tensors outputs;
    for (std::size_t i = 0; i < places.size(); ++i) {
      const std::vector<std::int64_t> own{0, offsets[i + 1] - offsets[i]};
      const auto rows = [&](const at::Tensor& all) { return all.slice(0, offsets[i], offsets[i + 1]); };
      outputs.push_back(cuda::flash_attention(
          rows(in[0]), rows(in[1]), {own, own, 3, send(own), send(own), 1, {}, {7, {places[i]}}}, {0.5, 1}));
    }
    return at::cat(outputs);
  });
  const Tensors same = together({7, places}, 1);
  for (std::size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(same[i].allclose(alone[i], 1e-2, 1e-2)) << i;
  for (const Tensors& other :
       {together({8, places}, 1), together({7, places}, 2), together({7, {0, 1, 2, 3, 4}}, 1)})
    EXPECT_GT(other[0].sub(alone[0]).slice(0, 53).abs().max().item<double>(), 0.2);
}

// With one key, a query's output is that key's value, or nothing where it is dropped.
TEST_F(GpuAttention, FlashTakesMoreSequencesThanOneCallCanIndex) {
  if (!device.has_bf16()) GTEST_SKIP() << "this GPU has no flash attention";
  std::vector<std::int64_t> each(21);
  std::iota(each.begin(), each.end(), 0);
  AttentionLayout layout{each, each, 64, send(each), send(each)};
  for (std::int64_t sample = 0; sample < 20; ++sample) layout.places.places.push_back(500 * sample);
  const at::Tensor ones = at::ones({20, 1024}, on_gpu(at::kHalf));
  const at::Tensor output = cuda::flash_attention(ones.slice(1, 512), ones, layout, {0.5, 0}).cpu();
  EXPECT_TRUE(output.eq(0).logical_or(output.eq(2)).all().item<bool>());
  EXPECT_NEAR(output.to(at::kFloat).mean().item<double>(), 1, 0.15);
}

TEST_F(GpuAttention, ABlockThatIsComputedAgainDrawsTheSameMasks) {
  const Pass pass = training(kernels()[0]);
  const auto block = [&](const at::Tensor& x) {
    return drop(attention(x.slice(1, 0, 96), x, layout_of(offsets), {0.3, 0}, pass), {0.3, 1}, pass);
  };
  const Tensors inputs{at::randn({190, 192})};
  for (const auto& [type, tolerance] : types()) {
    const Tensors plain =
        differentiate([&](const Tensors& in) { return block(in[0]); }, inputs, on_gpu(type));
    const Tensors again = differentiate(
        [&](const Tensors& in) { return recompute_in_backward(in[0], {}, block); }, inputs, on_gpu(type));
    for (const int result : {0, 1})
      EXPECT_TRUE(again[result].allclose(plain[result], tolerance, tolerance / 2));
  }
}

}  // namespace
}  // namespace lockstep::test
