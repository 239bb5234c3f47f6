#include "common/rounding.hpp"
#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/fused/elements.hpp"
#include "worker/ops/fused/moment_codes.hpp"

// Compiled without fused multiply-add; see adam_step().
namespace lockstep::cpu {

void run(const fused::AdamProblem& problem) {
  constexpr std::int64_t run_length = 1024;
  const std::int64_t count = problem.values.size;
  for_each_row(divide_up(count, run_length), run_length, [&](std::int64_t index) {
    const fused::AdamFactors factors = problem.factors;
    float* const values = problem.values;
    float* const gradients = problem.gradients;
    float* const firsts = problem.first_moments;
    float* const seconds = problem.second_moments;
    const std::int64_t end = std::min((index + 1) * run_length, count);
#pragma omp simd
    for (std::int64_t i = index * run_length; i < end; ++i) {
      fused::adam_step(factors, gradients[i], values[i], firsts[i], seconds[i]);
      gradients[i] = 0;
    }
  });
}

void run(const fused::CodedAdamProblem& problem) {
  using fused::moment_block;
  for_each_row(problem.first_scales.size, moment_block, [&](std::int64_t block) {
    const fused::AdamFactors factors = problem.factors;
    float* const values = problem.values + block * moment_block;
    float* const gradients = problem.gradients + block * moment_block;
    std::uint8_t* const first_codes = problem.first_codes + block * moment_block;
    std::uint8_t* const second_codes = problem.second_codes + block * moment_block;
    const float first_scale = problem.first_scales[block];
    const float second_scale = problem.second_scales[block];
    float firsts[moment_block];
    float seconds[moment_block];
    // As wide as the floats, so that each loop below has vectors of one length.
    int wide_firsts[moment_block];
    int wide_seconds[moment_block];
    std::copy_n(first_codes, moment_block, wide_firsts);
    std::copy_n(second_codes, moment_block, wide_seconds);
    float largest_first = 0;
    float largest_second = 0;
#pragma omp simd reduction(max : largest_first, largest_second)
    for (int i = 0; i < moment_block; ++i) {
      firsts[i] = fused::FirstMomentCode::decode(wide_firsts[i]) * first_scale;
      seconds[i] = fused::SecondMomentCode::decode(wide_seconds[i]) * second_scale;
      fused::adam_step(factors, gradients[i], values[i], firsts[i], seconds[i]);
      gradients[i] = 0;
      largest_first = std::abs(firsts[i]) > largest_first ? std::abs(firsts[i]) : largest_first;
      largest_second = seconds[i] > largest_second ? seconds[i] : largest_second;
    }
    const float first_inverse = fused::inverse_scale(problem.first_scales[block] = largest_first);
    const float second_inverse = fused::inverse_scale(problem.second_scales[block] = largest_second);
#pragma omp simd
    for (int i = 0; i < moment_block; ++i) {
      wide_firsts[i] = fused::FirstMomentCode::encode(firsts[i] * first_inverse);
      wide_seconds[i] = fused::SecondMomentCode::encode(seconds[i] * second_inverse);
    }
    std::copy_n(wide_firsts, moment_block, first_codes);
    std::copy_n(wide_seconds, moment_block, second_codes);
  });
}

void run(const fused::RowNormsProblem& problem) {
  const std::int64_t columns = problem.columns;
  for_each_row(problem.rows, columns, [=](std::int64_t row) {
    const float* x = problem.values + row * columns;
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (std::int64_t j = 0; j < columns; ++j) squares += x[j] * x[j];
    problem.norms[row] = std::sqrt(squares);
  });
}

}  // namespace lockstep::cpu
