#include <vector>

#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/fused/elements.hpp"

namespace lockstep::cpu {
namespace {

/// Calls `work(kind, bias)`, with the kind as a type, and zeros for a missing bias.
template <typename Work>
void specialise(const fused::ActivationProblem& problem, const Work& work) {
  const std::vector<float> zeros(problem.bias != nullptr ? 0 : problem.columns);
  const float* bias = problem.bias != nullptr ? problem.bias.data : zeros.data();
  fused::with_kind(problem.activation, [&](auto kind) { work(kind, bias); });
}

template <Activation Kind>
inline void forward_row(const fused::ActivationForward& call, const float* bias, std::int64_t row) {
  const std::int64_t columns = call.problem.columns;
  const float* input = call.problem.input.as<float>() + row * columns;
  float* output = call.output.as<float>() + row * columns;
#pragma omp simd
  for (std::int64_t j = 0; j < columns; ++j) {
    const float x = input[j] + bias[j];
    output[j] = x * fused::gate_of<Kind>(x).value;
  }
  if (!call.problem.multiplier) return;
  const float* multiplier = call.problem.multiplier.as<float>() + row * columns;
#pragma omp simd
  for (std::int64_t j = 0; j < columns; ++j) output[j] *= multiplier[j];
}

template <Activation Kind>
inline void backward_row(const fused::ActivationBackward& call, const float* bias, std::int64_t row) {
  const std::int64_t columns = call.problem.columns;
  const float* input = call.problem.input.as<float>() + row * columns;
  const float* incoming = call.of_output.as<float>() + row * columns;
  float* of_input = call.of_input.as<float>() + row * columns;
  if (!call.problem.multiplier) {
    for (std::int64_t j = 0; j < columns; ++j) {
      const float x = input[j] + bias[j];
      of_input[j] = incoming[j] * fused::gate_of<Kind>(x).derivative(x);
    }
    return;
  }
  const float* multiplier = call.problem.multiplier.as<float>() + row * columns;
  float* of_multiplier = call.of_multiplier.as<float>() + row * columns;
  for (std::int64_t j = 0; j < columns; ++j) {
    const float x = input[j] + bias[j];
    const fused::Gate gate = fused::gate_of<Kind>(x);
    const float gradient = incoming[j];
    of_input[j] = gradient * multiplier[j] * gate.derivative(x);
    of_multiplier[j] = gradient * x * gate.value;
  }
}

}  // namespace

void run(const fused::ActivationForward& call) {
  specialise(call.problem, [&](auto kind, const float* bias) {
    for_each_row(call.problem.rows, call.problem.columns,
                 [&](std::int64_t row) { forward_row<kind()>(call, bias, row); });
  });
}

void run(const fused::ActivationBackward& call) {
  const std::int64_t columns = call.problem.columns;
  const std::int64_t summed = call.bias_total != nullptr ? columns : 0;
  specialise(call.problem, [&](auto kind, const float* bias) {
    sum_over_rows(call.problem.rows, columns, {call.bias_total}, [&](std::int64_t row, float* sums) {
      backward_row<kind()>(call, bias, row);
      const float* of_input = call.of_input.as<float>() + row * columns;
      for (std::int64_t j = 0; j < summed; ++j) sums[j] += of_input[j];
    });
  });
}

}  // namespace lockstep::cpu
