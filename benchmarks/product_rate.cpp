// Usage: product-rate TOKENS
// Prints as JSON the GFLOP/s of a loop of bare multiply-adds on all threads, and of the 15 products of a
// bert-base block for that many tokens: Lockstep's, and LibTorch's. They take turns, on weights that are in
// no cache.
#include <chrono>
#include <cstdio>

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/rand.h>

#include "worker/ops/cpu/vectorised.hpp"
#include "worker/ops/kernels.hpp"

namespace lockstep {
namespace {

constexpr int blocks = 8;
constexpr std::array<std::array<std::int64_t, 2>, 5> layers{
    {{768, 768}, {768, 1536}, {768, 768}, {768, 3072}, {3072, 768}}};

struct Rate {
  /// `work` returns its floating-point operations.
  void time(const std::function<std::int64_t()>& work) {
    const auto began = std::chrono::steady_clock::now();
    operations += static_cast<double>(work());
    seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  }
  double billions() const { return operations / seconds / 1e9; }

  double operations = 0;
  double seconds = 0;
};

/// Enough independent sums to keep the processor's multipliers busy.
std::int64_t multiply_and_add() {
  constexpr int chains = 12;
  constexpr std::int64_t rounds = 2'000'000;
  at::parallel_for(0, at::get_num_threads(), 1, [](std::int64_t /*begin*/, std::int64_t /*end*/) {
    cpu::vectorised([](auto lanes) {
      using Vector = typename cpu::Register<decltype(lanes)::value>::Type;
      volatile float unknown = 0.5F;
      const Vector half = Vector{} + unknown;
      Vector sums[chains];
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = Vector{} + unknown;
      for (std::int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
        for (Vector& sum : sums) sum = sum * half + half;
      }
#pragma GCC unroll 12
      for (const Vector& sum : sums) unknown = sum[0] + sum[decltype(lanes)::value - 1];
    });
  });
  return 2 * rounds * chains * cpu::vector_lanes() * at::get_num_threads();
}

/// A layer's matrices for forward, and others of the same size for backward, which comes long after it.
struct Weights {
  at::Tensor forward, backward, gradient;
};

std::int64_t multiply_layer(const Kernels& kernels, const Weights& weights, const at::Tensor& input,
                            const at::Tensor& output, const at::Tensor& of_input) {
  kernels.multiply(output, input, weights.forward.t(), {});
  kernels.multiply(of_input, output, weights.backward, {});
  kernels.multiply(weights.gradient, output.t(), input, weights.gradient);
  return 6 * input.size(0) * weights.forward.numel();
}

}  // namespace
}  // namespace lockstep

int main(int count, char** arguments) {
  using namespace lockstep;
  if (count != 2) {
    std::fputs("usage: product-rate TOKENS\n", stderr);
    return 2;
  }
  const std::int64_t tokens = std::stoll(arguments[1]);
  at::globalContext().setUserEnabledMkldnn(false);
  std::vector<Weights> weights;
  for (int copy = 0; copy < 2 * blocks; ++copy) {
    for (const auto& [inputs, outputs] : layers)
      weights.push_back(
          {at::rand({outputs, inputs}), at::rand({outputs, inputs}), at::rand({outputs, inputs})});
  }
  const at::Tensor activations = at::rand({3, tokens * 3072});
  const auto matrix = [&](int which, std::int64_t columns) {
    return activations[which].narrow(0, 0, tokens * columns).view({tokens, columns});
  };
  Rate bare;
  std::array<Rate, 2> products;
  for (std::size_t turn = 0; turn < weights.size(); ++turn) {
    const Weights& layer = weights[turn];
    const std::int64_t inputs = layer.forward.size(1);
    const std::size_t side = turn / layers.size() % 2;
    bare.time(multiply_and_add);
    products[side].time([&] {
      return multiply_layer(side == 0 ? cpu_kernels() : reference_kernels(), layer, matrix(0, inputs),
                            matrix(1, layer.forward.size(0)), matrix(2, inputs));
    });
  }
  std::printf(R"({"bare": %.1f, "lockstep": %.1f, "libtorch": %.1f})"
              "\n",
              bare.billions(), products[0].billions(), products[1].billions());
}
