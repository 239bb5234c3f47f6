#include <stdexcept>

#include "worker/ops/cuda/reductions.cuh"

// A row is read once into its block's registers. T is the narrow type.
namespace lockstep::cuda {
namespace {

using fused::Moments;
using fused::ResidualBackward;
using fused::ResidualForward;
using fused::ResidualProblem;

/// The launch bounds allow one block at a time. Otherwise nvcc would spill registers to make room for two.
constexpr int residual_threads = 512;

template <bool Whole>
__device__ __forceinline__ void drop(const fused::DropoutMask& mask, std::int64_t row, Lane<Whole> lane,
                                     Pack& values) {
  if (mask.keys.data == nullptr) return;
  const std::uint32_t key = mask.row_key(read(mask.keys, row));
  for_pack([&](int i) { values[i] *= mask.factor(key, static_cast<std::uint32_t>(lane.column) + i); });
}

/// Calls `work(item, lane)` for each of this thread's lanes.
template <bool Whole, int Items, typename Work>
__device__ __forceinline__ void for_lanes(const ResidualProblem& problem, const Tiling& tiling,
                                          const Work& work) {
#pragma unroll
  for (int item = 0; item < Items; ++item) work(item, Lane<Whole>(tiling.column(item), problem.columns));
}

template <bool Whole, int Items>
__device__ __forceinline__ Moments measure(const ResidualProblem& problem, const Tiling& tiling,
                                           const Pack (&x)[Items]) {
  const auto columns = static_cast<float>(problem.columns);
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
      for_pack([&](int i) { sum += (Whole ? 0 : i) < lane.count ? term(x[item][i]) : 0; });
    });
    return over_block(sum, Sum()) / columns;
  };
  const float mean = problem.centres ? mean_of([](float value) { return value; }) : 0;
  const float variance = mean_of([&](float value) { return (value - mean) * (value - mean); });
  return {mean, 1 / std::sqrt(variance + problem.eps)};
}

template <typename T, bool Whole, int Items>
__global__ void __launch_bounds__(residual_threads, 1) residual_forward(ResidualForward call, Tiling tiling) {
  const ResidualProblem& problem = call.problem;
  const std::int64_t row = tiling.first_row();
  const std::int64_t at = row * problem.columns;
  Pack x[Items];
  for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
    const Pack residual = lane.load(call.residual, at);
    x[item] = call.narrow_values ? lane.load(call.narrow_values.as<T>(), at) : lane.load(call.values, at);
    x[item] += lane.load(call.bias, 0);
    drop(problem.dropout, row, lane, x[item]);
    x[item] += residual;
    lane.store(call.sum, at, x[item]);
  });
  if (problem.weight.data != nullptr) {
    const Moments moments = measure<Whole>(problem, tiling, x);
    if (threadIdx.x < 2)
      write(problem.moments, 2 * row + threadIdx.x, threadIdx.x == 0 ? moments.mean : moments.scale);
    for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
      const Pack weight = lane.load(problem.weight, 0);
      const Pack bias = lane.load(call.norm_bias, 0);
      for_pack([&](int i) { x[item][i] = moments.normalise(x[item][i]); });
      lane.store(call.narrow_normalised.as<T>(), at, x[item]);
      for_pack([&](int i) { x[item][i] = x[item][i] * weight[i] + bias[i]; });
    });
  }
  for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
    lane.store(call.output, at, x[item]);
    lane.store(call.narrow_output.as<T>(), at, x[item]);
  });
}

/// A lane's sums over a run of rows.
struct VectorGradients {
  Pack bias, weight, norm_bias;
};

/// From the gradient of the norm's output to that of its input.
template <typename T, bool Whole, int Items>
__device__ __forceinline__ void differentiate_norm(const ResidualBackward& call, const Tiling& tiling,
                                                   std::int64_t row, Pack (&gradient)[Items],
                                                   VectorGradients (&sums)[Items]) {
  const ResidualProblem& problem = call.problem;
  const std::int64_t at = row * problem.columns;
  const Moments moments{read(problem.moments, 2 * row), read(problem.moments, 2 * row + 1)};
  // Read twice, the second time from the cache, as the widest rows leave no registers to keep them in.
  const auto normalised = [&](Lane<Whole> lane) {
    if (call.narrow_normalised) return lane.load(call.narrow_normalised.as<T>(), at);
    Pack x = lane.load(call.sum, at);
    for_pack([&](int i) { x[i] = moments.normalise(x[i]); });
    return x;
  };
  float shared = 0;
  float along = 0;
  for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
    const Pack x = normalised(lane);
    const Pack weight = lane.load(problem.weight, 0);
    sums[item].norm_bias += gradient[item];
    for_pack([&](int i) {
      sums[item].weight[i] += gradient[item][i] * x[i];
      gradient[item][i] *= weight[i];
      shared += gradient[item][i];
      along += gradient[item][i] * x[i];
    });
  });
  const auto columns = static_cast<float>(problem.columns);
  shared = problem.centres ? over_block(shared, Sum()) / columns : 0;
  along = over_block(along, Sum()) / columns;
  for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
    const Pack x = normalised(lane);
    for_pack(
        [&](int i) { gradient[item][i] = moments.differentiate(gradient[item][i], x[i], shared, along); });
  });
}

/// `partial` is as PartialSums has it, for the call's three totals.
template <typename T, bool Whole, int Items>
__global__ void __launch_bounds__(residual_threads, 1)
    residual_backward(ResidualBackward call, Tiling tiling, Span<float> partial) {
  const ResidualProblem& problem = call.problem;
  VectorGradients sums[Items] = {};
  for (std::int64_t row = tiling.first_row(); row < tiling.end_row(); ++row) {
    const std::int64_t at = row * problem.columns;
    Pack gradient[Items];
    for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
      gradient[item] = lane.load(call.of_output, at);
      gradient[item] += lane.load(call.of_narrow_output.as<T>(), at);
    });
    if (problem.weight.data != nullptr) differentiate_norm<T, Whole>(call, tiling, row, gradient, sums);
    for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
      gradient[item] += lane.load(call.of_sum, at);
      lane.store(call.of_residual, at, gradient[item]);
      drop(problem.dropout, row, lane, gradient[item]);
      lane.store(call.of_values, at, gradient[item]);
      lane.store(call.of_narrow_values.as<T>(), at, gradient[item]);
      sums[item].bias += gradient[item];
    });
  }
  for_lanes<Whole, Items>(problem, tiling, [&](int item, Lane<Whole> lane) {
    const auto part = [&](int vector) {
      return (vector * tiling.runs() + tiling.run_index()) * problem.columns;
    };
    if (call.bias_total.data != nullptr) lane.store(partial, part(0), sums[item].bias);
    if (call.weight_total.data != nullptr) lane.store(partial, part(1), sums[item].weight);
    if (call.norm_bias_total.data != nullptr) lane.store(partial, part(2), sums[item].norm_bias);
  });
}

/// Calls `work(T(), whole, items, tiling)`, where the middle two are constants.
template <typename Work>
void specialise_residual(const ResidualProblem& problem, bool aligned, const Work& work) {
  static_assert(widest_norm == std::int64_t{2} * residual_threads * pack_size);
  const auto with_alignment = [&](auto type) {
    if (problem.weight.data != nullptr && problem.columns > widest_norm / 2) {
      if (!aligned) throw std::invalid_argument("the rows of so wide a norm must be aligned to 16 bytes");
      return work(type, std::true_type(), std::integral_constant<int, 2>(),
                  Tiling(problem.rows, problem.columns, 1, residual_threads, 2));
    }
    const Tiling tiling(problem.rows, problem.columns, 1, residual_threads);
    const std::integral_constant<int, 1> one;
    aligned ? work(type, std::true_type(), one, tiling) : work(type, std::false_type(), one, tiling);
  };
  // In fp32 no span is narrow, so either type serves.
  problem.narrow_type == Element::fp16 ? with_alignment(Fp16()) : with_alignment(Bf16());
}

}  // namespace

void launch(const ResidualForward& call) {
  const bool aligned = are_aligned(call.problem.columns, call.problem.weight, call.values, call.narrow_values,
                                   call.bias, call.residual, call.norm_bias, call.sum, call.output,
                                   call.narrow_output, call.narrow_normalised);
  specialise_residual(call.problem, aligned, [&](auto type, auto whole, auto items, const Tiling& tiling) {
    launch_kernel("residual_forward", residual_forward<decltype(type), whole.value, items.value>,
                  tiling.blocks(), tiling.threads, call, tiling);
  });
}

void launch(const ResidualBackward& call) {
  const std::int64_t columns = call.problem.columns;
  const bool aligned =
      are_aligned(columns, call.problem.weight, call.sum, call.narrow_normalised, call.of_sum, call.of_output,
                  call.of_narrow_output, call.of_residual, call.of_values, call.of_narrow_values);
  const bool sums =
      call.bias_total != nullptr || call.weight_total != nullptr || call.norm_bias_total != nullptr;
  specialise_residual(call.problem, aligned, [&](auto type, auto whole, auto items, Tiling tiling) {
    const auto kernel = residual_backward<decltype(type), whole.value, items.value>;
    if (sums) tiling.fill_once(kernel);
    const Scratch partial(sums ? PartialSums::most_vectors * tiling.runs() * columns : 0);
    launch_kernel("residual_backward", kernel, tiling.blocks(), tiling.threads, call, tiling, partial.span());
    if (!sums) return;
    launch(PartialSums{
        partial.span(), tiling.runs(), columns, {call.bias_total, call.weight_total, call.norm_bias_total}});
  });
}

}  // namespace lockstep::cuda
