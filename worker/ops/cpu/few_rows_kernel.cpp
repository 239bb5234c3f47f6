#include <algorithm>
#include <bit>
#include <cstring>

#include <ATen/Parallel.h>

#include "worker/ops/cpu/product.hpp"
#include "worker/ops/cpu/vectorised.hpp"

// Each result is a dot product along the terms, so a weight is read in the order in which it is stored.
namespace lockstep::cpu {
namespace {

constexpr int rows_at_once = 4;

template <typename T, int Lanes>
struct VectorOf {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};

/// A bf16 value is the upper half of an fp32 one.
template <int Lanes, typename Stored>
[[gnu::always_inline]] inline void load_widened(const Stored* source,
                                                typename Register<Lanes>::Type& target) {
  if constexpr (std::is_same_v<Stored, float>) {
    std::memcpy(&target, source, sizeof target);
  } else {
    typename VectorOf<std::uint16_t, Lanes>::Type halves;
    std::memcpy(&halves, source, sizeof halves);
    const auto words = __builtin_convertvector(halves, typename VectorOf<std::uint32_t, Lanes>::Type) << 16;
    std::memcpy(&target, &words, sizeof target);
  }
}

inline float widened(float value) { return value; }
inline float widened(std::uint16_t value) { return std::bit_cast<float>(std::uint32_t{value} << 16); }

template <int Lanes>
[[gnu::always_inline]] inline float sum_of_lanes(const typename Register<Lanes>::Type& vector) {
  if constexpr (Lanes == 2) {
    return vector[0] + vector[1];
  } else {
    typename Register<Lanes / 2>::Type halves[2];
    std::memcpy(halves, &vector, sizeof vector);
    halves[0] += halves[1];
    return sum_of_lanes<Lanes / 2>(halves[0]);
  }
}

/// `Rows` x `Outputs` results. Meanwhile it fetches as many weights from `ahead` as one of its outputs has.
template <int Lanes, int Rows, int Outputs, typename Stored>
[[gnu::always_inline]] inline void multiply_dots(const FewRowsProblem& p, std::int64_t row,
                                                 std::int64_t output, const Stored* ahead) {
  using Vector = typename Register<Lanes>::Type;
  const float* input = p.input + row * p.terms;
  const Stored* weight = static_cast<const Stored*>(p.weight) + output * p.terms;
  const std::int64_t whole = p.terms / Lanes * Lanes;
  Vector sums[Rows][Outputs] = {};
  for (std::int64_t k = 0; k < whole; k += Lanes) {
    __builtin_prefetch(ahead + k);
    Vector weights[Outputs];
#pragma GCC unroll 4
    for (int j = 0; j < Outputs; ++j) load_widened<Lanes>(weight + j * p.terms + k, weights[j]);
#pragma GCC unroll 4
    for (int i = 0; i < Rows; ++i) {
      Vector values;
      std::memcpy(&values, input + i * p.terms + k, sizeof values);
#pragma GCC unroll 4
      for (int j = 0; j < Outputs; ++j) sums[i][j] += values * weights[j];
    }
  }
#pragma GCC unroll 4
  for (int i = 0; i < Rows; ++i) {
    float* result = p.result + (row + i) * p.result_stride + output;
#pragma GCC unroll 4
    for (int j = 0; j < Outputs; ++j)
      result[j] = sum_of_lanes<Lanes>(sums[i][j]) + (p.bias != nullptr ? p.bias[output + j] : 0);
  }
  for (std::int64_t k = whole; k < p.terms; ++k) {
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < Outputs; ++j)
        p.result[(row + i) * p.result_stride + output + j] +=
            input[i * p.terms + k] * widened(weight[j * p.terms + k]);
    }
  }
}

template <int Lanes, int Outputs, typename Stored>
[[gnu::always_inline]] inline void multiply_outputs(const FewRowsProblem& p, std::int64_t output) {
  auto next = [&, turn = 0]() mutable {
    return static_cast<const Stored*>(p.weight) +
           std::min(output + Outputs + turn++ % Outputs, p.outputs - 1) * p.terms;
  };
  std::int64_t row = 0;
  for (; row + rows_at_once <= p.rows; row += rows_at_once)
    multiply_dots<Lanes, rows_at_once, Outputs>(p, row, output, next());
  for (; row < p.rows; ++row) multiply_dots<Lanes, 1, Outputs>(p, row, output, next());
}

template <typename Stored>
void multiply_stored(const FewRowsProblem& p) {
  at::parallel_for(0, p.outputs, 1 + 16384 / p.terms, [&](std::int64_t begin, std::int64_t end) {
    vectorised([&](auto lanes) {
      constexpr int outputs_at_once = lanes() == 16 ? 4 : 3;  // as there are 32 registers, or 16
      std::int64_t output = begin;
      for (; output + outputs_at_once <= end; output += outputs_at_once)
        multiply_outputs<lanes(), outputs_at_once, Stored>(p, output);
      for (; output < end; ++output) multiply_outputs<lanes(), 1, Stored>(p, output);
    });
  });
}

}  // namespace

void multiply_few_rows(const FewRowsProblem& problem) {
  problem.is_bf16 ? multiply_stored<std::uint16_t>(problem) : multiply_stored<float>(problem);
}

}  // namespace lockstep::cpu
