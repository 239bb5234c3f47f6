#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/fused/elements.hpp"

// Each step is a loop of its own over a row that the step before has left in the first-level cache.
namespace lockstep::cpu {
namespace {

using fused::ResidualProblem;

/// target = a + b, where the target may be `a`.
inline void add(const float* a, const float* b, float* target, std::int64_t count) {
#pragma omp simd
  for (std::int64_t j = 0; j < count; ++j) target[j] = a[j] + b[j];
}

inline void drop(const ResidualProblem& problem, std::int64_t row, const float* x, float* target) {
  const fused::DropoutMask mask = problem.dropout;
  const std::uint32_t key = mask.row_key(mask.keys[row]);
  const auto columns = static_cast<std::int32_t>(problem.columns);
#pragma omp simd
  for (std::int32_t j = 0; j < columns; ++j) target[j] = x[j] * mask.factor(key, j);
}

/// The output may be `x`.
inline void normalise(const ResidualProblem& problem, std::int64_t row, const float* x, float* output) {
  const std::int64_t columns = problem.columns;
  const float* weight = problem.weight;
  float mean = 0;
  if (problem.centres) {
#pragma omp simd reduction(+ : mean)
    for (std::int64_t j = 0; j < columns; ++j) mean += x[j];
    mean /= static_cast<float>(columns);
  }
  float squares = 0;
#pragma omp simd reduction(+ : squares)
  for (std::int64_t j = 0; j < columns; ++j) squares += (x[j] - mean) * (x[j] - mean);
  const fused::Moments moments{mean, 1 / std::sqrt(squares / static_cast<float>(columns) + problem.eps)};
  problem.moments[2 * row] = moments.mean;
  problem.moments[2 * row + 1] = moments.scale;
#pragma omp simd
  for (std::int64_t j = 0; j < columns; ++j) output[j] = moments.normalise(x[j]) * weight[j];
}

/// Adds to `sums` [2, columns] the gradients of the norm's weight and bias.
inline void normalise_backward(const ResidualProblem& problem, std::int64_t row, const float* x,
                               const float* incoming, float* outgoing, float* sums) {
  const std::int64_t columns = problem.columns;
  const float* weight = problem.weight;
  const fused::Moments moments{problem.moments[2 * row], problem.moments[2 * row + 1]};
  float along = 0;
  float shared = 0;
#pragma omp simd reduction(+ : along, shared)
  for (std::int64_t j = 0; j < columns; ++j) {
    const float gradient = incoming[j] * weight[j];
    along += gradient * (x[j] - moments.mean);
    shared += gradient;
  }
  along *= moments.scale / static_cast<float>(columns);
  shared = problem.centres ? shared / static_cast<float>(columns) : 0;
#pragma omp simd
  for (std::int64_t j = 0; j < columns; ++j) {
    const float normalised = moments.normalise(x[j]);
    const float gradient = incoming[j];
    outgoing[j] = moments.differentiate(gradient * weight[j], normalised, shared, along);
    sums[j] += gradient * normalised;
    sums[columns + j] += gradient;
  }
}

}  // namespace

void run(const fused::ResidualForward& call) {
  const ResidualProblem& problem = call.problem;
  const std::int64_t columns = problem.columns;
  for_each_row(problem.rows, columns, [&](std::int64_t row) {
    float* const output = call.output + row * columns;
    float* const sum = call.sum != nullptr ? call.sum + row * columns : output;
    const float* x = call.values + row * columns;
    if (call.bias != nullptr) {
      add(x, call.bias, sum, columns);
      x = sum;
    }
    if (problem.dropout.keys != nullptr) {
      drop(problem, row, x, sum);
      x = sum;
    }
    if (call.residual != nullptr) {
      add(x, call.residual + row * columns, sum, columns);
      x = sum;
    }
    if (problem.weight == nullptr) return;
    normalise(problem, row, x, output);
    if (call.norm_bias != nullptr) add(output, call.norm_bias, output, columns);
  });
}

void run(const fused::ResidualBackward& call) {
  const ResidualProblem& problem = call.problem;
  const std::int64_t columns = problem.columns;
  const auto differentiate_row = [&](std::int64_t row, float* sums) {
    const std::int64_t at = row * columns;
    const float* gradient = call.of_output + at;
    if (problem.weight != nullptr) {
      float* const of_sum = (call.of_residual != nullptr ? call.of_residual : call.of_values) + at;
      normalise_backward(problem, row, call.sum + at, gradient, of_sum, sums + columns);
      if (call.of_sum != nullptr) add(of_sum, call.of_sum + at, of_sum, columns);
      gradient = of_sum;
    }
    if (problem.dropout.keys != nullptr) {
      drop(problem, row, gradient, call.of_values + at);
      gradient = call.of_values + at;
    }
    add(sums, gradient, sums, columns);
  };
  sum_over_rows(problem.rows, columns, {call.bias_total, call.weight_total, call.norm_bias_total},
                differentiate_row);
}

}  // namespace lockstep::cpu
