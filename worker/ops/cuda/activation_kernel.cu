#include "worker/ops/cuda/lanes.cuh"

namespace lockstep::cuda {
namespace {

using fused::ActivationBackward;
using fused::ActivationForward;
using fused::ActivationProblem;

/// Rows that share the loading of the bias.
constexpr std::int64_t activation_run = 4;

template <typename T>
__global__ void activation_forward(ActivationForward call, Tiling tiling, bool aligned) {
  const ActivationProblem& problem = call.problem;
  with_lane(tiling.column(), problem.columns, aligned, [&](auto lane) {
    const Pack bias = lane.load(problem.bias, 0);
    for (std::int64_t row = tiling.first_row(); row < tiling.end_row(); ++row) {
      const std::int64_t at = row * problem.columns;
      Pack x = lane.load(problem.input.as<T>(), at);
      const Pack multiplier = lane.load(problem.multiplier.as<T>(), at);
      x += bias;
      fused::with_kind(problem.activation, [&](auto kind) {
        for_pack([&](int i) { x[i] *= fused::gate_of<decltype(kind)::value>(x[i]).value; });
      });
      if (problem.multiplier) for_pack([&](int i) { x[i] *= multiplier[i]; });
      lane.store(call.output.as<T>(), at, x);
    }
  });
}

/// `partial` [runs, columns] gets the bias's gradient, unless it is null.
template <typename T>
__global__ void activation_backward(ActivationBackward call, Tiling tiling, bool aligned,
                                    Span<float> partial) {
  const ActivationProblem& problem = call.problem;
  with_lane(tiling.column(), problem.columns, aligned, [&](auto lane) {
    const Pack bias = lane.load(problem.bias, 0);
    Pack sum{};
    for (std::int64_t row = tiling.first_row(); row < tiling.end_row(); ++row) {
      const std::int64_t at = row * problem.columns;
      Pack x = lane.load(problem.input.as<T>(), at);
      Pack gradient = lane.load(call.of_output.as<T>(), at);
      const Pack multiplier = lane.load(problem.multiplier.as<T>(), at);
      x += bias;
      Pack of_multiplier;
      fused::with_kind(problem.activation, [&](auto kind) {
        for_pack([&](int i) {
          const fused::Gate gate = fused::gate_of<decltype(kind)::value>(x[i]);
          of_multiplier[i] = gradient[i] * x[i] * gate.value;
          gradient[i] *= gate.derivative(x[i]);
        });
      });
      if (problem.multiplier) for_pack([&](int i) { gradient[i] *= multiplier[i]; });
      lane.store(call.of_input.as<T>(), at, gradient);
      lane.store(call.of_multiplier.as<T>(), at, of_multiplier);
      sum += gradient;
    }
    lane.store(partial, tiling.run_index() * problem.columns, sum);
  });
}

}  // namespace

void launch(const ActivationForward& call) {
  const ActivationProblem& problem = call.problem;
  const Tiling tiling(problem.rows, problem.columns, activation_run);
  const bool aligned =
      are_aligned(problem.columns, problem.input, problem.bias, problem.multiplier, call.output);
  with_type(problem.type, [&](auto type) {
    launch_kernel("activation_forward", activation_forward<decltype(type)>, tiling.blocks(), tiling.threads,
                  call, tiling, aligned);
  });
}

void launch(const ActivationBackward& call) {
  const ActivationProblem& problem = call.problem;
  const bool aligned = are_aligned(problem.columns, problem.input, problem.bias, problem.multiplier,
                                   call.of_output, call.of_input, call.of_multiplier);
  const bool sums = call.bias_total != nullptr;
  with_type(problem.type, [&](auto type) {
    const auto kernel = activation_backward<decltype(type)>;
    Tiling tiling(problem.rows, problem.columns, activation_run);
    if (sums) tiling.fill_once(kernel);
    const Scratch partial(sums ? tiling.runs() * problem.columns : 0);
    launch_kernel("activation_backward", kernel, tiling.blocks(), tiling.threads, call, tiling, aligned,
                  partial.span());
    if (sums) launch(PartialSums{partial.span(), tiling.runs(), problem.columns, {call.bias_total}});
  });
}

}  // namespace lockstep::cuda
