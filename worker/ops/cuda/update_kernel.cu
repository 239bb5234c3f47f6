#include "worker/ops/cuda/reductions.cuh"
#include "worker/ops/fused/moment_codes.hpp"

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

/// One moment's state. A warp has a block of it, and each thread a word.
template <typename Code>
struct CodedMoment {
  __device__ __forceinline__ Pack load() const {
    const std::uint64_t word = read(words, thread_index());
    const float scale = read(scales, thread_index() / warp_size);
    Pack values;
    for_pack([&](int i) { values[i] = Code::decode(static_cast<int>(word >> 8 * i & 255)) * scale; });
    return values;
  }

  /// All the warp's threads must call it.
  __device__ __forceinline__ void store(const Pack& values) const {
    float largest = 0;
    for_pack([&](int i) { largest = fmaxf(largest, std::abs(values[i])); });
    largest = over_warp(largest, Largest());
    const float inverse = fused::inverse_scale(largest);
    std::uint64_t word = 0;
    for_pack([&](int i) { word |= static_cast<std::uint64_t>(Code::encode(values[i] * inverse)) << 8 * i; });
    write(words, thread_index(), word);
    if (threadIdx.x % warp_size == 0) write(scales, thread_index() / warp_size, largest);
  }

  Span<std::uint64_t> words;
  Span<float> scales;
};
static_assert(fused::moment_block == warp_size * pack_size);

template <typename T>
__global__ void adam_8bit(fused::CodedAdamProblem problem, CodedMoment<fused::FirstMomentCode> first_moment,
                          CodedMoment<fused::SecondMomentCode> second_moment, bool aligned) {
  if (thread_index() * pack_size >= problem.values.size) return;
  Pack firsts = first_moment.load();
  Pack seconds = second_moment.load();
  with_lane(thread_index() * pack_size, problem.values.size, aligned, [&](auto lane) {
    Pack values = lane.load(problem.values, 0);
    const Pack gradients = lane.load(problem.gradients, 0);
    for_pack(
        [&](int i) { fused::adam_step(problem.factors, gradients[i], values[i], firsts[i], seconds[i]); });
    lane.store(problem.values, 0, values);
    lane.store(problem.gradients, 0, Pack{});
    lane.store(problem.narrow_values.as<T>(), 0, values);
  });
  first_moment.store(firsts);
  second_moment.store(seconds);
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

void launch(const fused::CodedAdamProblem& problem) {
  const CodedMoment<fused::FirstMomentCode> first{as_words<std::uint64_t>(problem.first_codes),
                                                  problem.first_scales};
  const CodedMoment<fused::SecondMomentCode> second{as_words<std::uint64_t>(problem.second_codes),
                                                    problem.second_scales};
  with_type(problem.narrow_type, [&](auto type) {
    launch_kernel("adam_8bit", adam_8bit<decltype(type)>,
                  divide_up(problem.values.size, std::int64_t{update_threads} * pack_size), update_threads,
                  problem, first, second,
                  are_aligned(0, problem.values, problem.gradients, problem.narrow_values));
  });
}

void launch(const fused::RowNormsProblem& problem) {
  launch_kernel("row_norms", row_norms, divide_up(problem.rows, update_threads / warp_size), update_threads,
                problem, are_aligned(problem.columns, problem.values));
}

}  // namespace lockstep::cuda
