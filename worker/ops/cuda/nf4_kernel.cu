#include "worker/ops/cuda/lanes.cuh"
#include "worker/ops/fused/nf4.hpp"

namespace lockstep::cuda {
namespace {

constexpr int nf4_threads = 256;

template <typename T>
__global__ void decode_nf4(fused::Nf4Problem problem, Span<std::uint32_t> words, bool aligned) {
  __shared__ float levels[fused::nf4_levels];
  if (threadIdx.x < fused::nf4_levels) levels[threadIdx.x] = fused::nf4_level(static_cast<int>(threadIdx.x));
  __syncthreads();
  with_lane(thread_index() * pack_size, problem.output.size, aligned, [&](auto lane) {
    const std::uint32_t codes = read(words, thread_index());
    const float scale = read(problem.scales, lane.column / fused::nf4_block);
    Pack values;
    for_pack([&](int i) {
      const float value = levels[codes >> 4 * (i ^ 1) & 15] * scale;
      values[i] = problem.rounded_to == Element::bf16   ? static_cast<float>(Bf16(value))
                  : problem.rounded_to == Element::fp16 ? static_cast<float>(Fp16(value))
                                                        : value;
    });
    lane.store(problem.output.as<T>(), 0, values);
  });
}

}  // namespace

void launch(const fused::Nf4Problem& problem) {
  with_type(problem.type, [&](auto type) {
    launch_kernel("decode_nf4", decode_nf4<decltype(type)>,
                  divide_up(problem.output.size, std::int64_t{nf4_threads} * pack_size), nf4_threads, problem,
                  as_words<std::uint32_t>(problem.codes), are_aligned(0, problem.output));
  });
}

}  // namespace lockstep::cuda
