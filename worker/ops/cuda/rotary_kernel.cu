#include "worker/ops/cuda/lanes.cuh"

namespace lockstep::cuda {
namespace {

constexpr int rotary_threads = 256;

/// Of each row's threads, the first turn 8 pairs each, and any others copy 8 columns.
template <typename T>
__global__ void rotary(fused::RotaryProblem problem, std::int64_t row_threads, bool aligned) {
  const std::int64_t row = thread_index() / row_threads;
  if (row >= problem.rows) return;
  const std::int64_t at = row * problem.columns;
  const Span<T> input = problem.input.as<T>();
  const Span<T> output = problem.output.as<T>();
  const auto place = static_cast<unsigned>(thread_index() - row * row_threads);
  const auto head_threads = static_cast<unsigned>(divide_up(problem.pairs, pack_size));
  const std::int64_t head = place / head_threads;
  if (head >= problem.heads) {
    const std::int64_t column =
        problem.heads * 2 * problem.pairs + (place - problem.heads * head_threads) * pack_size;
    with_lane(column, problem.columns, aligned,
              [&](auto lane) { lane.store(output, at, lane.load(input, at)); });
    return;
  }
  with_lane(std::int64_t{place % head_threads} * pack_size, problem.pairs, aligned, [&](auto lane) {
    const std::int64_t start = at + head * problem.head_size;
    Pack first = lane.load(input, start);
    Pack second = lane.load(input, start + problem.pairs);
    const Pack cos = lane.load(problem.cos, row * problem.pairs);
    const Pack sin = lane.load(problem.sin, row * problem.pairs);
    for_pack([&](int i) { fused::turn_pair(first[i], second[i], cos[i], problem.direction * sin[i]); });
    lane.store(output, start, first);
    lane.store(output, start + problem.pairs, second);
  });
}

}  // namespace

void launch(const fused::RotaryProblem& problem) {
  const std::int64_t copied =
      problem.output.data == problem.input.data ? 0 : problem.columns - problem.heads * 2 * problem.pairs;
  const std::int64_t row_threads =
      problem.heads * divide_up(problem.pairs, pack_size) + divide_up(copied, pack_size);
  const bool aligned = are_aligned(problem.columns, problem.input, problem.output) &&
                       are_aligned(problem.pairs, problem.cos, problem.sin) &&
                       are_aligned(problem.head_size, problem.input);
  with_type(problem.type, [&](auto type) {
    launch_kernel("rotary", rotary<decltype(type)>, divide_up(problem.rows * row_threads, rotary_threads),
                  rotary_threads, problem, row_threads, aligned);
  });
}

}  // namespace lockstep::cuda
