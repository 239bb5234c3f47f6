#include "tests/worker/ops/ops_fixture.hpp"
#include "worker/ops/linear.hpp"
#include "worker/ops/rotary.hpp"

namespace lockstep::test {
namespace {

TEST_F(Ops, TheDropoutKernelDrawsTheReferenceMask) {
  const Dropout dropout{0.1, 4};
  const at::Tensor row_keys = keys(700);
  expect_same(
      [&](const Tensors& in) {
        return cpu_kernels().residual_norm({{in[0]}, dropout, in[1]}, {&cpu_kernels(), row_keys}).stream;
      },
      [&](const Tensors& in) {
        return reference_kernels()
            .residual_norm({{in[0]}, dropout, in[1]}, {&reference_kernels(), row_keys})
            .stream;
      },
      {at::randn({700, 67}), at::randn({700, 67})});
}

TEST_F(Ops, DropoutIsUnbiasedAndIndependentAcrossRowsColumnsAndSites) {
  const at::Tensor row_keys = at::arange(1000, at::kLong);  // the least random keys there could be
  const auto mask = [&](std::uint32_t site) {
    return drop(at::ones({1000, 1000}), {0.25, site}, {&cpu_kernels(), row_keys});
  };
  const at::Tensor first = mask(0);
  // Of a million independent factors with mean 1, and of their products, the means stray by under 0.001.
  EXPECT_NEAR(first.eq(0).sum().item<double>() / 1e6, 0.25, 0.002);
  EXPECT_NEAR(first.mean().item<double>(), 1, 0.003);
  for (const at::Tensor& other : {mask(1), first.roll(1, 0), first.roll(1, 1)}) {
    EXPECT_NEAR(first.mul(other).mean().item<double>(), 1, 0.004);
  }
}

TEST_F(Ops, APartOfAPartOfAWeightReadsOnlyItsOwnOutputs) {
  for (const bool transposed : {false, true}) {
    const at::Tensor matrix = at::arange(24, at::kFloat).view({6, 4});
    const at::Tensor stored = transposed ? matrix.t().contiguous() : matrix.clone();
    const Weight part = Weight(stored, transposed).part(1, 4).part(2, 2);
    EXPECT_EQ(std::tuple(part.first_output(), part.outputs(), part.inputs()), std::tuple(3, 2, 4));
    EXPECT_TRUE(part.operand(at::kHalf).equal(matrix.slice(0, 3, 5).to(at::kHalf)));
    EXPECT_THROW(part.part(1, 2), c10::Error);
  }
}

TEST_F(Ops, LinearAddsToTheGradientsOfItsOutputsOnly) {
  expect_same([](const Tensors& in) { return linear(in[0], Weight(in[1]).part(5, 10), in[2], {}); },
              [](const Tensors& in) { return in[0].mm(in[1].t()).add(in[2]).slice(1, 5, 15); },
              {at::randn({7, 11}), at::randn({15, 11}), at::randn({15})});
}

TEST_F(Ops, LinearTakesATransposedWeightAndNoBias) {
  for (const bool fused : {true, false}) {
    for (const auto& [type, tolerance] : {std::pair{at::kFloat, 1e-5}, {at::kBFloat16, 2e-2}}) {
      const Pass pass{kernels_for(fused), {}, type};
      expect_same(
          [&](const Tensors& in) { return linear(in[0], Weight(in[1], true).part(3, 10), in[2], pass); },
          [](const Tensors& in) { return in[0].mm(in[1]).add(in[2]).slice(1, 3, 13); },
          {at::randn({7, 11}), at::randn({11, 15}), at::randn({15})}, at::kFloat, tolerance);
      expect_same([&](const Tensors& in) { return linear(in[0], Weight(in[1]).part(3, 10), {}, pass); },
                  [](const Tensors& in) { return in[0].mm(in[1].t()).slice(1, 3, 13); },
                  {at::randn({7, 11}), at::randn({15, 11})}, at::kFloat, tolerance);
    }
  }
}

TEST_F(Ops, FrozenParametersKeepTheirGradientsAndPassOnTheOthers) {
  const at::Tensor weight = frozen(at::randn({15, 11}));
  const at::Tensor bias = frozen(at::randn({15}));
  const at::Tensor scale = frozen(at::randn({11}));
  for (const bool fused : {true, false}) {
    const Pass pass{kernels_for(fused), {}};
    expect_same([&](const Tensors& in) { return linear(in[0], Weight(weight), in[1], pass); },
                [&](const Tensors& in) { return in[0].mm(weight.t().to(at::kDouble)).add(in[1]); },
                {at::randn({7, 11}), at::randn({15})});
    expect_same([&](const Tensors& in) { return linear(in[0], Weight(in[1]), bias, pass); },
                [&](const Tensors& in) { return in[0].mm(in[1].t()).add(bias); },
                {at::randn({7, 11}), at::randn({15, 11})});
    expect_same([&](const Tensors& in) { return Norm{scale, {}, 0, true}(in[0], pass); },
                [&](const Tensors& in) { return in[0].div(in[0].square().mean(1, true).sqrt()).mul(scale); },
                {at::randn({7, 11})});
    EXPECT_FALSE(embedding(std::array{Lookup{weight, at::arange(3)}}, pass).requires_grad());
  }
  for (const at::Tensor& parameter : {weight, bias, scale})
    EXPECT_TRUE(parameter.grad().eq(1).all().item<bool>());
}

TEST_F(Ops, LinearKeepsItsInputOnlyForAWeightThatTrains) {
  pool_cpu_tensors();
  const at::Tensor x = at::randn({1000, 100}).requires_grad_(true);
  for (const bool trains : {true, false}) {
    const at::Tensor weight = frozen(at::randn({1, 100})).requires_grad_(trains);
    const std::int64_t before = tensor_bytes();
    const at::Tensor output = linear(x.neg(), Weight(weight), {}, {});
    EXPECT_EQ(tensor_bytes() - before, trains ? 404'000 : 4'000);
  }
}

TEST_F(Ops, ANarrowCopyIsCastAgainOnlyAfterAChange) {
  const at::Tensor buffer = at::ones({6});
  const Master master(buffer.narrow(0, 2, 4).view({2, 2}).variable_data(), std::make_shared<NarrowCopy>());
  EXPECT_FALSE(master.as(at::kHalf).is_alias_of(master.as(at::kHalf)));
  master.narrow->keep(buffer);
  const auto sum = [&] { return master.as(at::kHalf).sum().item<double>(); };
  EXPECT_EQ(sum(), 4);
  buffer.mutable_data_ptr<float>()[2] = 2;  // as a kernel or a collective does
  EXPECT_EQ(sum(), 4);
  note_change(buffer);
  EXPECT_EQ(sum(), 5);
  buffer.slice(0, 3).mul_(2);
  EXPECT_EQ(sum(), 8);
  master.values.detach().add_(1);
  EXPECT_EQ(sum(), 12);
  Weight(master).set_rows(at::tensor({1}, at::kLong), at::ones({1, 2}));
  EXPECT_EQ(sum(), 8);
  EXPECT_EQ(master.as(at::kFloat).sum().item<double>(), 8);
}

TEST_F(Ops, RotationTurnsTheFirstHeadsAndPassesTheRest) {
  const at::Tensor positions = at::randint(8192, {701}, at::kLong);
  const Rotation angles = rotation(positions, {1, 0.5, 0.125, 0.0625});
  for (const std::int64_t heads : {3, 6}) {
    for (const bool fused : {true, false}) {
      for (const auto& [type, tolerance] : {std::pair{at::kFloat, 1e-6}, {at::kBFloat16, 1e-2}}) {
        expect_same(
            [&](const Tensors& in) {
              return rotate(in[0].slice(1, 5), angles, heads, {kernels_for(fused), {}});
            },
            [&](const Tensors& in) { return plain_rotation(in[0].slice(1, 5), positions, heads); },
            {at::randn({701, 53})}, type, tolerance);
      }
    }
  }
}

TEST_F(Ops, NormsMatchTheirFormulas) {
  const auto normalised = [](const at::Tensor& x) { return x.div(x.square().mean(1, true).add(0.1).sqrt()); };
  const auto centred = [&](const at::Tensor& x) { return normalised(x.sub(x.mean(1, true))); };
  const at::Tensor x = at::randn({701, 67}).add(1);
  for (const bool fused : {true, false}) {
    const Pass pass{kernels_for(fused), {}};
    expect_same([&](const Tensors& in) { return Norm{in[1], {}, 0.1, true}(in[0], pass); },
                [&](const Tensors& in) { return normalised(in[0]).mul(in[1]); }, {x, at::randn({67})});
    expect_same([&](const Tensors& in) { return Norm{in[1], {}, 0.1}(in[0], pass); },
                [&](const Tensors& in) { return centred(in[0]).mul(in[1]); }, {x, at::randn({67})});
    expect_same([&](const Tensors& in) { return Norm{in[1], in[2], 0.1}(in[0], pass); },
                [&](const Tensors& in) { return centred(in[0]).mul(in[1]).add(in[2]); },
                {x, at::randn({67}), at::randn({67})});
  }
}

TEST_F(Ops, NormsAndRotationComputeInFp32FromSixteenBits) {
  const at::Tensor x = at::randn({9, 8}).mul(1000).to(at::kHalf);  // whose squares overflow
  const at::Tensor wide = x.to(at::kFloat);
  const at::Tensor weight = at::randn({8});
  const Rotation angles = rotation(at::arange(9), {1, 0.5, 0.125, 0.0625});
  const Pass pass{&reference_kernels(), {}, at::kHalf};
  EXPECT_TRUE((Norm{weight, {}, 1e-5, true}(x, pass).equal(Norm{weight, {}, 1e-5, true}(wide, pass))));
  EXPECT_TRUE((Norm{weight, {}, 1e-5}(x, pass).equal(Norm{weight, {}, 1e-5}(wide, pass))));
  EXPECT_TRUE(rotate(x, angles, 1, pass).equal(rotate(wide, angles, 1, pass).to(at::kHalf)));
}

TEST_F(Ops, EmbeddingSumsRepeatedRowsAndLeavesThePaddingRow) {
  const at::Tensor ids = at::tensor({3, 1, 3, 0, 1, 3}, at::kLong);
  expect_same(
      [&](const Tensors& in) { return embedding(std::array{Lookup{in[0], ids, 1}}, {&cpu_kernels(), {}}); },
      [&](const Tensors& in) {
        return embedding(std::array{Lookup{in[0], ids, 1}}, {&reference_kernels(), {}});
      },
      {at::randn({5, 9})});
}

}  // namespace
}  // namespace lockstep::test
