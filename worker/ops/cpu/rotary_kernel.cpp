#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/fused/elements.hpp"

namespace lockstep::cpu {

void run(const fused::RotaryProblem& problem) {
  const std::int64_t pairs = problem.pairs;
  const std::int64_t turned = problem.heads * problem.head_size;
  const float direction = problem.direction;
  for_each_row(problem.rows, problem.columns, [=](std::int64_t row) {
    const float* cos = problem.cos + row * pairs;
    const float* sin = problem.sin + row * pairs;
    const float* input = problem.input.as<float>() + row * problem.columns;
    float* output = problem.output.as<float>() + row * problem.columns;
    if (output != input) std::copy_n(input, problem.columns, output);
    for (float* head = output; head < output + turned; head += problem.head_size) {
#pragma omp simd
      for (std::int64_t j = 0; j < pairs; ++j)
        fused::turn_pair(head[j], head[pairs + j], cos[j], direction * sin[j]);
    }
  });
}

}  // namespace lockstep::cpu
