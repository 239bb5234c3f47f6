#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/linspace.h>

#include "tests/worker/ops/ops_fixture.hpp"
#include "worker/ops/cpu/product.hpp"
#include "worker/ops/cpu/vectorised.hpp"

// CTest runs the suite again for each narrower instruction set. In fp64, an op takes its reference path.
namespace lockstep::test {
namespace {

/// Less than a vector, a run of rows and one more, and enough for two threads.
constexpr std::array<std::array<std::int64_t, 2>, 4> awkward_shapes{{{1, 1}, {3, 7}, {33, 16}, {333, 131}}};
constexpr std::array activations{Activation::gelu, Activation::gelu_tanh, Activation::relu, Activation::silu,
                                 Activation::tanh};

TEST_F(Ops, KernelsUseTheVectorsThatLibTorchDoes) {
  const std::map<std::string, int> wide{{"AVX2", 8}, {"AVX512", 16}};
  const auto found = wide.find(at::get_cpu_capability());
  EXPECT_EQ(cpu::vector_lanes(), found == wide.end() ? 4 : found->second);
}

TEST_F(Ops, ASublayersEndMatchesTheReferenceWithAnyOfItsSteps) {
  for (const auto& [rows, columns] : awkward_shapes) {
    const Pass pass{&cpu_kernels(), keys(rows)};
    for (int steps = 0; steps < 64; ++steps) {
      SCOPED_TRACE(c10::str(rows, " x ", columns, ", steps ", steps));
      const int norm = steps / 8 % 4;  // none, RMS, a layer norm, and one with a bias
      const Function function = [&](const Tensors& in) {
        const auto given = [&](bool wanted, int index) { return wanted ? in[index] : at::Tensor(); };
        const Hidden hidden =
            cpu_kernels().residual_norm({{in[0], given((steps & 1) != 0, 2)},
                                         {(steps & 2) != 0 ? 0.3 : 0, 5},
                                         given((steps & 4) != 0, 1),
                                         {given(norm > 0, 3), given(norm == 3, 4), 0.1, norm == 1},
                                         steps < 32 ? ResidualStep::Stream::norm : ResidualStep::Stream::sum,
                                         /*makes_operand=*/true},
                                        {pass.kernels, pass.dropout_keys, in[0].scalar_type()});
        return at::cat({hidden.stream, hidden.operand});
      };
      expect_same(function, function,
                  {at::randn({rows, columns}).add(1), at::randn({rows, columns}), at::randn({columns}),
                   at::randn({columns}), at::randn({columns})});
    }
  }
}

TEST_F(Ops, ALayerNormKeepsItsDigitsFarFromZero) {
  const Function norm = [](const Tensors& in) { return Norm{in[1], {}, 1e-12}(in[0], {}); };
  expect_same(norm, norm, {at::randn({5, 768}).add(1000), at::randn({768})}, at::kFloat, 1e-3);
}

TEST_F(Ops, ActivationsMatchTheReferenceWithAndWithoutABiasAndAMultiplier) {
  for (const Activation activation : activations) {
    for (const auto& [rows, columns] : awkward_shapes) {
      for (int parts = 0; parts < 4; ++parts) {
        SCOPED_TRACE(c10::str(static_cast<int>(activation), ": ", rows, " x ", columns, ", parts ", parts));
        const Function function = [&](const Tensors& in) {
          return cpu_kernels().activate({in[0], (parts & 1) != 0 ? in[1] : at::Tensor()}, activation,
                                        (parts & 2) != 0 ? in[2] : at::Tensor());
        };
        expect_same(function, function,
                    {at::randn({rows, columns}).mul(2), at::randn({columns}), at::randn({rows, columns})});
      }
    }
  }
}

TEST_F(Ops, ActivationsAreAccurateEverywhereAndPassOnNaN) {
  const at::Tensor x = at::cat({at::linspace(-12, 12, 20'001), at::tensor({-1e9F, -200.0F, 200.0F, 1e9F})});
  for (const Activation activation : activations) {
    const Function function = [&](const Tensors& in) {
      return cpu_kernels().activate({in[0].unsqueeze(0)}, activation, {});
    };
    const Tensors got = differentiate(function, {x}, at::kFloat);
    const Tensors expected = differentiate(function, {x}, at::kDouble);
    for (const int result : {0, 1})
      EXPECT_TRUE(got[result].to(at::kDouble).allclose(expected[result], 1e-6, 1e-6)) << result;
    EXPECT_TRUE(function({at::ones({40}).mul(NAN)}).isnan().all().item<bool>());
  }
}

TEST_F(Ops, KernelsGiveTheSameBitsOnAnyNumberOfThreads) {
  const Pass pass{&cpu_kernels(), keys(700)};
  const Function function = [&](const Tensors& in) {
    return cpu_kernels()
        .residual_norm({{cpu_kernels().activate({in[0], in[1]}, Activation::gelu, {}), in[1]},
                        {0.1, 0},
                        in[0],
                        {in[2], in[1], 1e-5}},
                       pass)
        .stream;
  };
  const Tensors inputs{at::randn({700, 131}), at::randn({131}), at::randn({131})};
  const int threads = at::get_num_threads();
  std::vector<Tensors> results;
  for (const int count : {1, 3}) {
    at::set_num_threads(count);
    results.push_back(differentiate(function, inputs, at::kFloat));
  }
  at::set_num_threads(threads);
  for (std::size_t i = 0; i < results[0].size(); ++i) EXPECT_TRUE(results[0][i].equal(results[1][i])) << i;
}

TEST_F(Ops, KernelsTakeNoRowsAndRefuseOtherShapes) {
  const Function function = [](const Tensors& in) {
    return cpu_kernels()
        .residual_norm({{cpu_kernels().activate({in[0], in[1]}, Activation::gelu, {}), in[1]},
                        {},
                        in[0],
                        {in[1], {}, 1}},
                       {})
        .stream;
  };
  EXPECT_TRUE(differentiate(function, {at::ones({0, 5}), at::ones({5})}, at::kFloat)[2].equal(at::ones({5})));
  EXPECT_THROW(cpu_kernels().activate({at::ones({2, 5}), at::ones({4})}, Activation::gelu, {}), c10::Error);
  EXPECT_THROW(cpu_kernels().residual_norm({{at::ones({2, 5})}, {}, at::ones({1, 5})}, {}), c10::Error);
}

/// Our product on any processor. The factors are parts of larger matrices, and so is the result.
at::Tensor our_product(void (*multiply)(const cpu::ProductProblem&), const at::Tensor& left,
                       const at::Tensor& right, const at::Tensor& start) {
  const at::Tensor frame = at::ones({left.size(0) + 1, right.size(1) + 3});
  const at::Tensor result = frame.slice(0, 1).slice(1, 1, -2);
  if (start.dim() == 2) result.copy_(start);
  const auto factor = [](const at::Tensor& it) {
    return cpu::Factor{it.const_data_ptr<float>(), it.stride(0), it.stride(1)};
  };
  cpu::ProductProblem problem{factor(left),     factor(right), result.mutable_data_ptr<float>(),
                              result.stride(0), left.size(0),  right.size(1),
                              left.size(1)};
  if (start.dim() > 0) problem.start = (start.dim() == 2 ? result : start).const_data_ptr<float>();
  if (start.dim() == 2) problem.start_stride = result.stride(0);
  multiply(problem);
  at::Tensor copy = result.clone();
  result.fill_(1);
  EXPECT_TRUE(frame.eq(1).all().item<bool>());
  return copy;
}

TEST_F(Ops, OurProductMatchesInEveryLayoutAndGivesTheSameBitsOnAnyNumberOfThreads) {
  const auto matrix = [](std::int64_t rows, std::int64_t columns, bool by_column) {
    return by_column ? at::randn({columns, rows + 1}).slice(1, 1).t()
                     : at::randn({rows, columns + 1}).slice(1, 1);
  };
  const int threads = at::get_num_threads();
  // The last has two blocks of rows and three of terms.
  for (const auto& [rows, columns, terms] :
       {std::array<std::int64_t, 3>{1, 1, 1}, {6, 64, 4}, {13, 131, 35}, {487, 70, 771}}) {
    for (int variant = 0; variant < 12; ++variant) {
      SCOPED_TRACE(c10::str(rows, " rows, variant ", variant));
      const at::Tensor left = matrix(rows, terms, (variant & 1) != 0);
      const at::Tensor right = matrix(terms, columns, (variant & 2) != 0);
      const at::Tensor start =
          Tensors{at::ones({}).zero_(), at::randn({columns}), at::randn({rows, columns})}[variant / 4];
      const at::Tensor expected = left.to(at::kDouble).mm(right.to(at::kDouble)).add(start).to(at::kFloat);
      EXPECT_TRUE(
          our_product(cpu::multiply_as_with_avx512, left, right, start).allclose(expected, 1e-5, 1e-4));
      at::set_num_threads(1);
      const at::Tensor alone = our_product(cpu::multiply_matrices, left, right, start);
      EXPECT_TRUE(alone.allclose(expected, 1e-5, 1e-4));
      at::set_num_threads(3 + variant % 2);
      EXPECT_TRUE(our_product(cpu::multiply_matrices, left, right, start).equal(alone));
    }
  }
  at::set_num_threads(threads);
}

/// `buffers` is [4, count]: the values, the gradients and both moments.
void update(const at::Tensor& buffers, std::int64_t step, bool decoupled) {
  cpu_kernels().adam()({buffers[0], buffers[1], buffers[2], buffers[3], step, /*rate=*/0.01, /*beta1=*/0.9,
                        /*beta2=*/0.95, /*eps=*/1e-3, /*decay=*/0.1, decoupled, /*divisor=*/4});
}

TEST_F(Ops, TheAdamKernelMatchesLibTorchsAndZeroesTheGradients) {
  for (const bool decoupled : {false, true}) {
    const at::Tensor ours = at::randn({4, 40'003}).abs();
    const at::Tensor theirs = ours.to(at::kDouble);
    for (std::int64_t step = 1; step <= 3; ++step) {
      theirs[1].copy_(ours[1].normal_()).div_(4);
      update(ours, step, decoupled);
      const at::Tensor count = at::ones({}).mul(step);
      if (decoupled) {
        at::_fused_adamw_(theirs[0], theirs[1], theirs[2], theirs[3], {}, count, 0.01, 0.9, 0.95, 0.1, 1e-3,
                          false, false);
      } else {
        at::_fused_adam_(theirs[0], theirs[1], theirs[2], theirs[3], {}, count, 0.01, 0.9, 0.95, 0.1, 1e-3,
                         false, false);
      }
      theirs[1].zero_();
      EXPECT_TRUE(ours.to(at::kDouble).allclose(theirs, 1e-6, 1e-6));
    }
  }
}

TEST_F(Ops, TheMomentsOfAnUnusedWeightDecayToZeroAndNotToSubnormalNumbers) {
  const at::Tensor buffers = at::ones({4, 20});
  for (std::int64_t step = 1; step <= 2000; ++step) update(buffers, step, /*decoupled=*/true);
  EXPECT_EQ(buffers.slice(0, 2).count_nonzero().item<std::int64_t>(), 0);
}

TEST_F(Ops, AdamWLeavesAnInfiniteWeightInfinite) {
  const at::Tensor buffers = at::ones({4, 20});
  buffers[0].fill_(-INFINITY);
  update(buffers, 1, /*decoupled=*/true);
  EXPECT_TRUE(buffers[0].isneginf().all().item<bool>());
  EXPECT_TRUE(buffers.slice(0, 1).isfinite().all().item<bool>());
}

TEST_F(Ops, TheSecondMomentIsNotFlushedWhileTheFirstRemains) {
  const at::Tensor buffers = at::ones({4, 20}).zero_();
  buffers[1].fill_(1e-19);
  update(buffers, 1, /*decoupled=*/true);
  EXPECT_TRUE(buffers.slice(0, 2).gt(0).all().item<bool>());
}

TEST_F(Ops, TheKernelForRowNormsMatchesTheFormula) {
  for (const auto& [rows, columns] : awkward_shapes) {
    const at::Tensor x = at::randn({rows, columns});
    EXPECT_TRUE(cpu_kernels().row_norms(x).allclose(x.square().sum(1).sqrt(), 1e-6, 0));
  }
}

}  // namespace
}  // namespace lockstep::test
