#include <ATen/Parallel.h>

#include "worker/ops/cpu/kernels.hpp"

namespace lockstep::cpu {
namespace {

LOCKSTEP_VECTORISED void drop_rows(const DropoutProblem& problem, std::int64_t begin, std::int64_t end) {
  const std::uint32_t threshold = problem.dropout.threshold();
  const float scale = problem.dropout.scale();
  const auto columns = static_cast<std::uint32_t>(problem.columns);
  for (std::int64_t row = begin; row < end; ++row) {
    const std::uint32_t key = problem.dropout.row_key(problem.keys[row]);
    const float* input = problem.input + row * columns;
    float* output = problem.output + row * columns;
    for (std::uint32_t column = 0; column < columns; ++column) {
      output[column] = input[column] * (Dropout::bits(key, column) >= threshold ? scale : 0.0F);
    }
    if (problem.residual == nullptr) continue;
    const float* residual = problem.residual + row * columns;
    for (std::uint32_t column = 0; column < columns; ++column) output[column] += residual[column];
  }
}

}  // namespace

void dropout_add(const DropoutProblem& problem) {
  at::parallel_for(0, problem.rows, rows_worth_a_thread(problem.columns),
                   [&](std::int64_t begin, std::int64_t end) { drop_rows(problem, begin, end); });
}

}  // namespace lockstep::cpu
