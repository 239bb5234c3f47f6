#include <algorithm>
#include <cmath>
#include <vector>

#include <ATen/Parallel.h>

#include "worker/ops/cpu/kernels.hpp"

namespace lockstep::cpu {
namespace {

/// The weight's gradient is summed over each run of so many rows, and then over the runs.
constexpr std::int64_t run_rows = 64;

LOCKSTEP_VECTORISED void forward_rows(const RmsNormProblem& problem, std::int64_t begin, std::int64_t end,
                                      float* output) {
  const std::int64_t columns = problem.columns;
  for (std::int64_t row = begin; row < end; ++row) {
    const float* x = problem.input + row * columns;
    float squares = 0;
#pragma omp simd reduction(+ : squares)
    for (std::int64_t j = 0; j < columns; ++j) squares += x[j] * x[j];
    const float scale = 1 / std::sqrt(squares / static_cast<float>(columns) + problem.eps);
    problem.scales[row] = scale;
    for (std::int64_t j = 0; j < columns; ++j) output[row * columns + j] = x[j] * scale * problem.weight[j];
  }
}

LOCKSTEP_VECTORISED void backward_run(const RmsNormProblem& problem, std::int64_t run,
                                      const float* output_gradient, float* input_gradient,
                                      float* weight_sums) {
  const std::int64_t columns = problem.columns;
  const float* weight = problem.weight;
  for (std::int64_t row = run * run_rows; row < std::min((run + 1) * run_rows, problem.rows); ++row) {
    const float* x = problem.input + row * columns;
    const float* incoming = output_gradient + row * columns;
    const float scale = problem.scales[row];
    float along = 0;
#pragma omp simd reduction(+ : along)
    for (std::int64_t j = 0; j < columns; ++j) along += incoming[j] * weight[j] * x[j];
    along *= scale * scale / static_cast<float>(columns);
#pragma omp simd
    for (std::int64_t j = 0; j < columns; ++j) {
      input_gradient[row * columns + j] = (incoming[j] * weight[j] - along * x[j]) * scale;
      weight_sums[j] += incoming[j] * x[j] * scale;
    }
  }
}

}  // namespace

void rms_norm_forward(const RmsNormProblem& problem, float* output) {
  at::parallel_for(0, problem.rows, rows_worth_a_thread(problem.columns),
                   [&](std::int64_t begin, std::int64_t end) { forward_rows(problem, begin, end, output); });
}

void rms_norm_backward(const RmsNormProblem& problem, const float* output_gradient, float* input_gradient,
                       float* weight_gradient) {
  const std::int64_t columns = problem.columns;
  const std::int64_t runs = (problem.rows + run_rows - 1) / run_rows;
  std::vector<float> sums(runs * columns);
  at::parallel_for(
      0, runs, rows_worth_a_thread(run_rows * columns), [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t run = begin; run < end; ++run)
          backward_run(problem, run, output_gradient, input_gradient, sums.data() + run * columns);
      });
  if (weight_gradient == nullptr) return;
  std::fill_n(weight_gradient, columns, 0.0F);
  for (std::int64_t run = 0; run < runs; ++run) {
    for (std::int64_t j = 0; j < columns; ++j) weight_gradient[j] += sums[run * columns + j];
  }
}

}  // namespace lockstep::cpu
