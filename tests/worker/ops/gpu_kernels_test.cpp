#include "tests/worker/ops/gpu_fixture.hpp"
#include "worker/ops/kernel_check.hpp"
#include "worker/ops/linear.hpp"
#include "worker/ops/rotary.hpp"
#include "worker/ops/vocabulary_loss.hpp"

namespace lockstep::test {
namespace {

using Shape = std::array<std::int64_t, 2>;

class GpuKernels : public GpuOps {
 protected:
  /// One side of a comparison.
  struct Side {
    /// In the type of the products, on the GPU.
    at::Tensor operand(const at::Tensor& x) const {
      return x.is_cpu() ? x.clone() : x.to(pass.product_type, false, true);
    }
    at::Tensor own(const at::Tensor& x) const { return x.to(device); }

    Pass pass;
    at::Device device;
    at::ScalarType type;  ///< of the GPU's products
  };

  /// In each type, against the reference in fp64 on the CPU. The inputs are ones that the type holds exactly.
  void expect_the_reference(const std::function<at::Tensor(const Tensors&, const Side&)>& function,
                            const Tensors& inputs) const {
    const at::Tensor row_keys = keys(inputs[0].size(0));
    for (const auto& [type, tolerance] : types()) {
      SCOPED_TRACE(c10::str(type, ", ", inputs[0].sizes()));
      Tensors exact;
      for (const at::Tensor& input : inputs) exact.push_back(input.to(type));
      const Side ours{{&device.kernels(), send(row_keys), type}, device, type};
      const Side plain{{&reference_kernels(), row_keys, at::kDouble}, at::kCPU, type};
      expect_same([&](const Tensors& in) { return function(in, ours); },
                  [&](const Tensors& in) { return function(in, plain); }, exact, on_gpu(), tolerance);
    }
  }

  /// Bit 0 of `parts` is a bias, then dropout, a residual, values in 16 bits and an operand; then two bits
  /// each for the norm and the stream.
  void expect_the_same_step(Shape shape, int parts) const {
    SCOPED_TRACE(c10::str("parts ", parts));
    const auto has = [&](int bit) { return (parts >> bit & 1) != 0; };
    const int norm = parts >> 5 & 3;  // none, RMS, a layer norm, and one with a bias
    const auto stream = static_cast<ResidualStep::Stream>(parts >> 7);
    const auto vector = [&] { return at::randn({shape[1]}); };
    expect_the_reference(
        [&](const Tensors& in, const Side& side) {
          const auto given = [&](bool wanted, int index) { return wanted ? in[index] : at::Tensor(); };
          const auto [result, operand] =
              side.pass.kernels->residual_norm({{has(3) ? side.operand(in[0]) : in[0], given(has(0), 2)},
                                                {has(1) ? 0.3 : 0, 5},
                                                given(has(2), 1),
                                                {given(norm > 0, 3), given(norm == 3, 4), 0.1, norm == 1},
                                                stream,
                                                has(4) || stream == ResidualStep::Stream::none},
                                               side.pass);
          if (!operand.defined()) return result;
          EXPECT_EQ(operand.scalar_type(), side.pass.product_type);
          return result.defined() ? at::cat({result, operand}) : operand;
        },
        {at::randn(shape).add(1), at::randn(shape), vector(), vector(), vector()});
  }
};

TEST_F(GpuKernels, TheStepBetweenSublayersMatchesWithAnyOfItsParts) {
  for (int parts = 0; parts < 3 << 7; ++parts)
    expect_the_same_step(parts % 7 < 4 ? Shape{5, 264} : Shape{6, 7}, parts);
}

// One element; more runs than a block has groups; both sides of one and two lanes a thread; too wide for a
// block.
TEST_F(GpuKernels, TheStepBetweenSublayersMatchesAtAwkwardSizes) {
  for (const Shape shape :
       {Shape{1, 1}, {301, 24}, {9, 771}, {2, 4096}, {5, 4104}, {2, 4099}, {2, 8192}, {2, 8200}}) {
    for (const int parts : {0b00'11'11111, 0b01'01'11100, 0b01'10'10000, 0b10'00'11010})
      expect_the_same_step(shape, parts);
  }
}

TEST_F(GpuKernels, TakeArraysThatBeginAnywhere) {
  expect_the_reference(
      [](const Tensors& in, const Side& side) {
        const Biased x{side.operand(in[0]).view({-1}).slice(0, 3, 83).view({5, 16}), in[1].slice(0, 1)};
        const at::Tensor activated = side.pass.kernels->activate(x, Activation::silu, {});
        return side.pass.kernels->residual_norm({x, {}, {}, {x.bias, {}, 0.1}}, side.pass)
            .stream.add(activated);
      },
      {at::randn({6, 16}), at::randn({17})});
}

TEST_F(GpuKernels, ActivationsMatchWithAndWithoutABiasAndAMultiplier) {
  for (const Activation activation :
       {Activation::gelu, Activation::gelu_tanh, Activation::relu, Activation::silu}) {
    for (const Shape shape : {Shape{1, 1}, {3, 7}, {141, 16}, {5, 2056}, {6, 2051}}) {
      for (int parts = 0; parts < 4; ++parts) {
        SCOPED_TRACE(c10::str("activation ", static_cast<int>(activation), ", parts ", parts));
        expect_the_reference(
            [&](const Tensors& in, const Side& side) {
              return side.pass.kernels->activate(
                  {side.operand(in[0]), (parts & 1) != 0 ? in[1] : at::Tensor()}, activation,
                  (parts & 2) != 0 ? side.operand(in[2]) : at::Tensor());
            },
            {at::randn(shape).mul(2), at::randn({shape[1]}), at::randn(shape)});
      }
    }
    const at::Tensor far = send(at::tensor({-1e9F, -200.0F, 200.0F, NAN}).unsqueeze(0));
    EXPECT_TRUE(
        device.kernels().activate({far}, activation, {}).cpu().allclose(far.cpu().relu(), 1e-6, 1e-6, true));
  }
}

TEST_F(GpuKernels, RotationMatchesAndOverwritesItsInput) {
  // Pairs in a head, the heads that turn, and the columns.
  for (const auto& [pairs, heads, columns] :
       {std::array<std::int64_t, 3>{32, 2, 256}, {4, 3, 24}, {3, 1, 13}, {12, 1, 48}}) {
    const at::Tensor angles = at::randn({67, pairs}).mul(9);
    expect_the_reference(
        [&](const Tensors& in, const Side& side) {
          const at::Tensor x = side.operand(in[0]);
          at::Tensor turned = rotate(x, {side.own(angles.cos()), side.own(angles.sin())}, heads, side.pass);
          EXPECT_EQ(turned.is_alias_of(x), !x.is_cpu());
          return turned;
        },
        {at::randn({67, columns})});
  }
}

TEST_F(GpuKernels, LayersOnOneInputMatchInEitherLayoutOfTheirWeights) {
  for (const auto& [rows, inputs] : {Shape{1, 1}, {1, 8}, {7, 1}, {1100, 11}, {33, 16}}) {
    expect_the_reference(
        [&](const Tensors& in, const Side& side) {
          const std::array layers{Affine{Weight(in[1]).part(8, 16), in[2]}, Affine{Weight(in[1]).part(3, 1)},
                                  Affine{Weight(in[3], true).part(3, 10), in[2]},
                                  Affine{Weight(in[3], true).part(0, 1)}};
          // Both sides then get the same rounded gradient, which a bias sums over many rows.
          return at::cat(linear(in[0], layers, side.pass), 1).to(side.type);
        },
        {at::randn({rows, inputs}), at::randn({24, inputs}), at::randn({24}), at::randn({inputs, 24})});
  }
}

TEST_F(GpuKernels, TheVocabularyLossMatches) {
  for (const auto& [rows, vocabulary] : {Shape{1, 1}, {7, 263}, {9, 4096}, {5, 9001}}) {
    const at::Tensor targets = at::randint(vocabulary, {rows}, at::kLong);
    targets[0] = vocabulary - 1;
    expect_the_reference(
        [&](const Tensors& in, const Side& side) {
          if (side.device.is_cpu()) return plain_losses(in, targets);
          return vocabulary_loss(in[0], Weight(in[1]), in[2], send(targets), side.pass).losses;
        },
        {at::randn({rows, 8}), at::randn({vocabulary, 8}).mul(0.3), at::randn({vocabulary})});
  }
}

TEST_F(GpuKernels, AHitIsTheFirstLargestLogitAndWhatIsWrongGivesNan) {
  // Ties lie within a lane, in a thread's next lane, and in another warp. The first lane is forbidden.
  const at::Tensor weight = at::randn({9001, 1});
  for (const int token : {19, 21, 19 + 4096, 700, 9000}) weight[token] = 9;
  const at::Tensor bias = at::zeros_like(weight).squeeze(1);
  bias.slice(0, 0, 8).fill_(-INFINITY);
  const at::Tensor hidden = at::tensor({1.0F, 1.0F, 1.0F, 1.0F, 1.0F, 1.0F, NAN}).unsqueeze(1);
  const TokenScores scores =
      vocabulary_loss(send(hidden), Weight(send(weight)), send(bias),
                      send(at::tensor({19, 21, 4115, 700, -1, 9001, 19}, at::kLong)), {&device.kernels()});
  EXPECT_TRUE(scores.hits.cpu().equal(at::tensor({1, 0, 0, 0, 0, 0, 0}, at::kFloat)));
  EXPECT_TRUE(scores.losses.cpu().isnan().equal(at::arange(7).ge(4)));
  EXPECT_NEAR(scores.losses[0].item<double>(), weight.squeeze(1).add(bias).logsumexp(0).item<double>() - 9,
              1e-5);
}

// An id's tokens may lie within a run of 32, end with one, or fill many.
TEST_F(GpuKernels, EmbeddingsMatchHoweverOftenAnIdComes) {
  for (const auto& [tokens, columns] : {Shape{1, 1}, {32, 8}, {64, 7}, {333, 24}, {97, 2056}}) {
    const Tensors ids{at::randint(200, {tokens}, at::kLong), at::arange(tokens).ge(64).to(at::kLong),
                      at::randint(5, {tokens}, at::kLong)};
    expect_the_reference(
        [&](const Tensors& in, const Side& side) {
          return embedding(std::array{Lookup{in[0], side.own(ids[0])}, Lookup{in[1], side.own(ids[1])},
                                      Lookup{in[2], side.own(ids[2]), 2}},
                           side.pass);
        },
        {at::randn({200, columns}), at::randn({2, columns}), at::randn({5, columns})});
  }
  const std::array outside{Lookup{send(at::ones({3, 8})), send(at::tensor({-1, 2, 3}, at::kLong))}};
  EXPECT_TRUE(device.kernels().look_up(outside).cpu().isnan().all(1).equal(at::arange(3).ne(1)));
}

TEST_F(GpuKernels, PoolingMatchesAndTiesShareAGradient) {
  PackedTokens tokens;
  tokens.offsets = {0, 1, 4, 12, 79};
  tokens.device_offsets = send(tokens.offsets);
  for (const Reduction reduction : {Reduction::mean, Reduction::max}) {
    for (const std::int64_t columns : {1, 24, 131, 264}) {
      expect_the_reference(
          [&](const Tensors& in, const Side& side) {
            return side.pass.kernels->pool(in[0], tokens, reduction);
          },
          {at::randn({79, columns}).round().sub(4)});
    }
  }
}

TEST_F(GpuKernels, RowNormsMatchTheFormula) {
  for (const Shape shape : {Shape{1, 1}, {3, 7}, {17, 1024}, {9, 1031}}) {
    const at::Tensor x = at::randn(shape);
    EXPECT_TRUE(device.kernels().row_norms(send(x)).cpu().allclose(x.square().sum(1).sqrt(), 1e-6, 0));
  }
}

TEST_F(GpuKernels, AdamGivesTheCpusBitsAndWritesTheNarrowWeights) {
  for (const auto& [type, tolerance] : types()) {
    for (const std::int64_t count : {1, 64, 2048, 4099}) {
      const at::Tensor expected = at::randn({4, count}).abs();
      const at::Tensor ours = send(expected);
      const at::Tensor narrow = at::ones({count}, on_gpu(type));
      const auto update = [&](const at::Tensor& all, const at::Tensor& copy) {
        return AdamUpdate{all[0], all[1], all[2], all[3], 3, 0.01, 0.9, 0.95, 1e-3, 0.1, count > 64, 4, copy};
      };
      cpu_kernels().adam()(update(expected, {}));
      device.kernels().adam()(update(ours, narrow));
      EXPECT_TRUE(ours.cpu().equal(expected));
      EXPECT_TRUE(narrow.cpu().equal(expected[0].to(type)));
    }
  }
}

TEST_F(GpuKernels, PassTheCheckAtAJobsStart) {
  for (const auto& [type, tolerance] : types())
    EXPECT_EQ(find_wrong_kernels({&device.kernels(), false, type}, device), std::vector<std::string>());
}

TEST_F(GpuKernels, ADownloadCopiesMoreThanOnePiece) {
  const at::Tensor values = at::arange(2 * 4'200'001, at::kLong).view({2, -1});
  const at::Tensor host = at::zeros_like(values);
  download(send(values), host);
  EXPECT_TRUE(host.equal(values));
}

}  // namespace
}  // namespace lockstep::test
