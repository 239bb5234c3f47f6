#include "worker/ops/quantization.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/logspace.h>
#include <ATen/ops/zeros.h>

#include "tests/worker/ops/gpu_fixture.hpp"
#include "worker/ops/fused/moment_codes.hpp"
#include "worker/ops/linear.hpp"

namespace lockstep::test {
namespace {

TEST_F(Ops, Nf4HasTheNearestLevelOfEachBlockWithTheEarlierCodeHigh) {
  const at::Tensor values = at::zeros({64 + 64 + 3});
  values.slice(0, 0, 4).copy_(at::tensor({-4.0, 4.0, 1.0, -0.2}));
  values.slice(0, 128).copy_(at::tensor({0.5, -0.25, 0.4}));
  const auto [codes, scales] = encode_nf4(values);
  EXPECT_TRUE(scales.equal(at::tensor({4.0F, 0.0F, 0.5F})));
  EXPECT_TRUE(
      codes.slice(1, 0, 2).flatten().equal(at::tensor({0x0F, 0xA6, 0x77, 0x77, 0xF2, 0xE7}).to(at::kByte)));
  for (const Kernels* kernels : {&cpu_kernels(), &reference_kernels()}) {
    const at::Tensor decoded = decode_nf4({codes, scales}, 2, 128, at::kFloat, at::kFloat, *kernels);
    EXPECT_EQ(decoded[0].item<float>(), 4 * 0.24611230194568634F);
    EXPECT_EQ(decoded[-1].item<float>(), 0.5F * -0.5250730514526367F);
    EXPECT_EQ(decode_nf4({codes, scales}, 2, 1, at::kBFloat16, at::kFloat, *kernels).item<float>(),
              0.984375F);
  }
  values[70] = NAN;
  EXPECT_TRUE(encode_nf4(values).scales.isnan().equal(at::tensor({0, 1, 0}).to(at::kBool)));
}

/// From the paper: decade i of seven has 2^i parts of [0.1, 1] times 10^(i - 6), or twice as many without a
/// sign.
at::Tensor published_levels(bool has_sign) {
  Tensors levels{at::tensor({0.0, 1.0})};
  for (int decade = 0; decade < 7; ++decade) {
    const at::Tensor borders = at::linspace(0.1, 1, ((has_sign ? 1 : 2) << decade) + 1, at::kDouble);
    levels.push_back(borders.slice(0, 1).add(borders.slice(0, 0, -1)).mul(std::pow(10, decade - 6) / 2));
    if (has_sign) levels.push_back(levels.back().neg());
  }
  return std::get<0>(at::cat(levels).sort());
}

TEST_F(Ops, MomentsGetTheNearestOfThePublishedLevelsButNoSecondOneBecomesZero) {
  const at::Tensor magnitudes = at::logspace(-8, 0, 3001, 10, at::kFloat);
  for (const bool is_first : {true, false}) {
    const at::Tensor levels = published_levels(is_first);
    const at::Tensor decoded = decode_moments(is_first ? Moment::first : Moment::second,
                                              at::arange(256).to(at::kByte), at::ones({1}));
    EXPECT_TRUE(decoded.to(at::kDouble).allclose(levels, 1e-6, 0));
    const at::Tensor values = is_first ? at::cat({magnitudes, magnitudes.neg()}) : magnitudes;
    const at::Tensor nearest = values.unsqueeze(1).sub(levels).abs().argmin(1).clamp_min(is_first ? 0 : 1);
    for (std::int64_t i = 0; i < values.numel(); ++i) {
      const float value = values[i].item<float>();
      ASSERT_EQ(is_first ? fused::FirstMomentCode::encode(value) : fused::SecondMomentCode::encode(value),
                nearest[i].item<int>())
          << value;
    }
  }
  EXPECT_EQ(fused::SecondMomentCode::encode(0), 0);
}

/// Values, codes and scales after three updates, with gradients of many sizes and a block that has none.
Tensors after_8bit_updates(const Kernels& kernels, const at::Tensor& gradients,
                           const at::Tensor& narrow = {}) {
  const std::int64_t count = gradients.size(1);
  const auto zeros = [&](std::int64_t size, at::ScalarType type) {
    return gradients.new_zeros({size}, type);
  };
  const Tensors state{zeros(count, at::kFloat).add_(1), zeros(count, at::kByte), zeros(count, at::kByte),
                      zeros(count / 256, at::kFloat), zeros(count / 256, at::kFloat)};
  for (std::int64_t step = 1; step <= gradients.size(0); ++step) {
    const at::Tensor own = gradients[step - 1].clone();
    kernels.adam_8bit({state[0], own, state[1], state[2], step, 0.01, 0.9, 0.95, 1e-8, 0.1, true, 4, narrow,
                       state[3], state[4]});
    EXPECT_EQ(own.cpu().count_nonzero().item<int>(), 0);
  }
  return state;
}

at::Tensor varied_gradients() {
  constexpr std::int64_t count = std::int64_t{11} * 256;
  const at::Tensor gradients = at::randn({3, count}).mul_(at::randn({count}).mul_(3).exp_());
  gradients.slice(1, 256, 512).zero_();
  return gradients;
}

TEST_F(Ops, EightBitAdamIsTheReferencesButForRoundingAtABorder) {
  const at::Tensor gradients = varied_gradients();
  const Tensors ours = after_8bit_updates(cpu_kernels(), gradients);
  const Tensors expected = after_8bit_updates(reference_kernels(), gradients);
  EXPECT_LE(ours[0].sub(expected[0]).abs().gt(1e-6).sum().item<int>(), 3);
  for (const int codes : {1, 2}) EXPECT_LE(ours[codes].ne(expected[codes]).sum().item<int>(), 3);
  for (const int scales : {3, 4}) EXPECT_TRUE(ours[scales].allclose(expected[scales], 1e-5, 0));
}

TEST_F(Ops, ACompactWeightGivesTheProductsOfItsValuesStripByStrip) {
  constexpr std::int64_t part_outputs = 300;
  constexpr std::int64_t inputs = 4099;  // so that a strip has 256 rows, and none begins with a block
  for (const MatrixForm form : {MatrixForm{at::kBFloat16}, {at::kHalf, false, 2}, {at::kBFloat16, true, 3}}) {
    const auto matrix = std::make_shared<CompactMatrix>(2, 2 * part_outputs, inputs);
    matrix->form = form;
    matrix->allocate(at::kCPU, cpu_kernels());
    Tensors parts;
    for (const int index : {0, 1}) {
      const CompactMatrix::Part part = matrix->part(index);
      at::Tensor values = at::randn({part_outputs, inputs}).div_(64).to(form.type).to(at::kFloat);
      if (form.is_nf4) {
        const Nf4Blocks blocks = encode_nf4(values);
        part.nf4.codes.copy_(blocks.codes);
        part.nf4.scales.copy_(blocks.scales);
        values =
            decode_nf4(blocks, 0, values.numel(), form.type, at::kFloat, reference_kernels()).view_as(values);
      } else {
        part.values.copy_(values);
      }
      parts.push_back(form.low_rank > 0 ? values.addmm(part.b.normal_(0, 0.1), part.a.normal_(0, 0.1))
                                        : values);
    }
    const at::Tensor dense = at::cat(parts);
    const Weight compact(Master(at::zeros({}).expand_as(dense), {}, matrix));
    ASSERT_EQ(compact.part(7, 590).strips(at::kFloat, at::kCPU).size(), 3U);
    const at::Tensor bias = at::randn({2 * part_outputs});
    for (const Kernels* kernels : {&cpu_kernels(), &reference_kernels()}) {
      expect_same(
          [&](const Tensors& in) { return linear(in[0], compact.part(7, 590), bias, {kernels}); },
          [&](const Tensors& in) { return in[0].mm(dense.t().to(in[0].dtype())).add(bias).slice(1, 7, 597); },
          {at::randn({9, inputs})});
    }
  }
}

class GpuQuantization : public GpuOps {};

TEST_F(GpuQuantization, DecodesNf4ToTheCpusBits) {
  for (const std::int64_t count : {1, 64, 2048, 4099}) {
    const Nf4Blocks blocks = encode_nf4(at::randn({count}));
    for (const auto& [original, unused] : types()) {
      for (const auto& [type, tolerance] : types()) {
        const at::Tensor ours =
            device.kernels().decode_nf4({send(blocks.codes), send(blocks.scales)}, original, type);
        EXPECT_TRUE(ours.cpu().equal(reference_kernels().decode_nf4(blocks, original, type)));
        EXPECT_TRUE(ours.cpu().equal(cpu_kernels().decode_nf4(blocks, original, type)));
      }
    }
  }
}

TEST_F(GpuQuantization, EightBitAdamGivesTheCpusBitsAndWritesTheNarrowWeights) {
  const at::Tensor gradients = varied_gradients();
  const Tensors expected = after_8bit_updates(cpu_kernels(), gradients);
  for (const auto& [type, tolerance] : types()) {
    const at::Tensor narrow = at::ones({gradients.size(1)}, on_gpu(type));
    const Tensors ours = after_8bit_updates(device.kernels(), send(gradients), narrow);
    for (std::size_t i = 0; i < ours.size(); ++i) EXPECT_TRUE(ours[i].cpu().equal(expected[i])) << i;
    EXPECT_TRUE(narrow.cpu().equal(expected[0].to(type)));
  }
}

}  // namespace
}  // namespace lockstep::test
