#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/fused/elements.hpp"

// Compiled without fused multiply-add; see adam_step().
namespace lockstep::cpu {

void run(const fused::AdamProblem& problem) {
  constexpr std::int64_t run_length = 1024;
  const std::int64_t count = problem.values.size;
  for_each_row((count + run_length - 1) / run_length, run_length, [&](std::int64_t index) {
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
