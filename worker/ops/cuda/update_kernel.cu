#include "worker/ops/cuda/reductions.cuh"

// Compiled without fused multiply-add; see adam_step().
namespace lockstep::cuda {
namespace {

constexpr int update_threads = 256;

template <typename T>
__global__ void adam(fused::AdamProblem problem, bool aligned) {
  with_lane(thread_index() * pack_size, problem.values.size, aligned, [&](auto lane) {
    Pack values = lane.load(problem.values, 0);
    Pack firsts = lane.load(problem.first_moments, 0);
    Pack seconds = lane.load(problem.second_moments, 0);
    const Pack gradients = lane.load(problem.gradients, 0);
    for_pack(
        [&](int i) { fused::adam_step(problem.factors, gradients[i], values[i], firsts[i], seconds[i]); });
    lane.store(problem.values, 0, values);
    lane.store(problem.first_moments, 0, firsts);
    lane.store(problem.second_moments, 0, seconds);
    lane.store(problem.gradients, 0, Pack{});
    lane.store(problem.narrow_values.as<T>(), 0, values);
  });
}

/// A warp for each row.
__global__ void row_norms(fused::RowNormsProblem problem, bool aligned) {
  const std::int64_t row = thread_index() / warp_size;
  if (row >= problem.rows) return;
  float squares = 0;
  for (std::int64_t column = std::int64_t{threadIdx.x % warp_size} * pack_size; column < problem.columns;
       column += std::int64_t{warp_size} * pack_size) {
    with_lane(column, problem.columns, aligned, [&](auto lane) {
      const Pack x = lane.load(problem.values, row * problem.columns);
      for_pack([&](int i) { squares += x[i] * x[i]; });
    });
  }
  squares = over_warp(squares, Sum());
  if (threadIdx.x % warp_size == 0) write(problem.norms, row, std::sqrt(squares));
}

}  // namespace

void launch(const fused::AdamProblem& problem) {
  const bool aligned = are_aligned(0, problem.values, problem.gradients, problem.first_moments,
                                   problem.second_moments, problem.narrow_values);
  with_type(problem.narrow_type, [&](auto type) {
    launch_kernel("adam", adam<decltype(type)>,
                  divide_up(problem.values.size, std::int64_t{update_threads} * pack_size), update_threads,
                  problem, aligned);
  });
}

void launch(const fused::RowNormsProblem& problem) {
  launch_kernel("row_norms", row_norms, divide_up(problem.rows, update_threads / warp_size), update_threads,
                problem, are_aligned(problem.columns, problem.values));
}

}  // namespace lockstep::cuda
