#include "worker/ops/cuda/reductions.cuh"

// Sums down the columns of a matrix: for the gradients of vectors, and for pooling.
namespace lockstep::cuda {
namespace {

/// A block of `Groups` x `Lanes` threads, which has some columns and deals their rows to its groups.
template <int Groups, int Lanes>
struct RowGroups {
  static constexpr int threads = Groups * Lanes;
  static constexpr int groups = Groups;
  static constexpr int width = Lanes * pack_size;
  using Shared = float[Groups][width + 1];  // the odd length spreads a column over the banks

  /// The grid has as many blocks for each `job` as it takes to cover the columns.
  __device__ explicit RowGroups(std::int64_t columns) {
    const auto tiles = static_cast<unsigned>(divide_up(columns, width));
    job = blockIdx.x / tiles;
    first_column = std::int64_t{blockIdx.x % tiles} * width;
  }

  __device__ int group() const { return static_cast<int>(threadIdx.x / Lanes); }
  __device__ std::int64_t column() const {
    return first_column + std::int64_t{threadIdx.x % Lanes} * pack_size;
  }
  __device__ void share(Shared& shared, const Pack& pack) const {
    for_pack([&](int i) { shared[group()][threadIdx.x % Lanes * pack_size + i] = pack[i]; });
  }

  std::int64_t job;
  std::int64_t first_column;
};

using SumGroups = RowGroups<32, 4>;
using PoolGroups = RowGroups<8, 16>;

template <typename T>
__global__ void sum_runs_of_rows(RowSum problem, Tiling tiling, bool aligned, Span<float> partial) {
  Pack sum{};
  with_lane(tiling.column(), problem.columns, aligned, [&](auto lane) {
#pragma unroll 4
    for (std::int64_t row = tiling.first_row(); row < tiling.end_row(); ++row)
      sum += lane.load(problem.values.as<T>(), row * problem.stride);
  });
  with_lane(tiling.column(), problem.columns, problem.columns % pack_size == 0,
            [&](auto lane) { lane.store(partial, tiling.run_index() * problem.columns, sum); });
}

__global__ void add_partial_sums(PartialSums problem) {
  __shared__ SumGroups::Shared shared;
  const SumGroups block(problem.columns);
  Span<float> total = problem.totals[0];
  if (block.job > 0) total = block.job == 1 ? problem.totals[1] : problem.totals[2];
  if (total.data == nullptr) return;
  Pack sum{};
  with_lane(block.column(), problem.columns, problem.columns % pack_size == 0, [&](auto lane) {
#pragma unroll 4
    for (std::int64_t part = block.group(); part < problem.parts; part += SumGroups::groups)
      sum += lane.load(problem.partial, (block.job * problem.parts + part) * problem.columns);
  });
  block.share(shared, sum);
  __syncthreads();
  const std::int64_t column = block.first_column + threadIdx.x;
  if (threadIdx.x >= SumGroups::width || column >= problem.columns) return;
  float whole = 0;
  for (const auto& of_group : shared) whole += of_group[threadIdx.x];
  write(total, column, read(total, column) + whole);
}

/// Takes `count` tokens whose sum or maximum is `value` into the result. A NaN is the maximum, as in PyTorch.
__device__ __forceinline__ void pool_into(bool takes_mean, float value, float count, float& result,
                                          float& shares) {
  if (takes_mean) {
    result += value;
    shares += count;
  } else if (value > result || std::isnan(value)) {
    result = value;
    shares = count;
  } else if (value == result) {
    shares += count;
  }
}

__global__ void pooling_forward(PoolingProblem problem, bool aligned) {
  __shared__ PoolGroups::Shared values;
  __shared__ PoolGroups::Shared counts;
  const PoolGroups block(problem.columns);
  const float nothing = problem.takes_mean ? 0 : minus_infinity;
  Pack value;
  Pack count{};
  for_pack([&](int i) { value[i] = nothing; });
  with_lane(block.column(), problem.columns, aligned, [&](auto lane) {
    const std::int64_t end = read(problem.offsets, block.job + 1);
    for (std::int64_t row = read(problem.offsets, block.job) + block.group(); row < end;
         row += PoolGroups::groups) {
      const Pack x = lane.load(problem.hidden, row * problem.columns);
      for_pack([&](int i) { pool_into(problem.takes_mean, x[i], 1, value[i], count[i]); });
    }
  });
  block.share(values, value);
  block.share(counts, count);
  __syncthreads();
  static_assert(PoolGroups::width == PoolGroups::threads);
  const std::int64_t column = block.first_column + threadIdx.x;
  if (column >= problem.columns) return;
  float result = nothing;
  float shares = 0;
  for (int group = 0; group < PoolGroups::groups; ++group)
    pool_into(problem.takes_mean, values[group][threadIdx.x], counts[group][threadIdx.x], result, shares);
  write(problem.pooled, block.job * problem.columns + column, problem.takes_mean ? result / shares : result);
  write(problem.counts, block.job * problem.columns + column, shares);
}

__global__ void pooling_backward(PoolingProblem problem, bool aligned) {
  const PoolGroups block(problem.columns);
  with_lane(block.column(), problem.columns, aligned, [&](auto lane) {
    const std::int64_t sample = block.job * problem.columns;
    Pack share = lane.load(problem.of_pooled, sample);
    const Pack counts = lane.load(problem.counts, sample);
    const Pack pooled = lane.load(problem.pooled, sample);
    for_pack([&](int i) { share[i] /= counts[i]; });
    const std::int64_t end = read(problem.offsets, block.job + 1);
    for (std::int64_t row = read(problem.offsets, block.job) + block.group(); row < end;
         row += PoolGroups::groups) {
      Pack x = lane.load(problem.hidden, row * problem.columns);
      for_pack([&](int i) { x[i] = problem.takes_mean || x[i] == pooled[i] ? share[i] : 0; });
      lane.store(problem.of_hidden, row * problem.columns, x);
    }
  });
}

}  // namespace

void launch(const PartialSums& problem) {
  std::int64_t vectors = PartialSums::most_vectors;
  while (problem.totals[vectors - 1] == nullptr) --vectors;
  launch_kernel("add_partial_sums", add_partial_sums, vectors * divide_up(problem.columns, SumGroups::width),
                SumGroups::threads, problem);
}

void launch(const RowSum& problem) {
  with_type(problem.type, [&](auto type) {
    const auto kernel = sum_runs_of_rows<decltype(type)>;
    Tiling tiling(problem.rows, problem.columns, 1);
    tiling.fill_once(kernel);
    tiling.run = std::max<std::int64_t>(tiling.run, 32);  // or the parts would be much of the traffic
    const Scratch partial(tiling.runs() * problem.columns);
    launch_kernel("sum_runs_of_rows", kernel, tiling.blocks(), tiling.threads, problem, tiling,
                  are_aligned(problem.stride, problem.values), partial.span());
    launch(PartialSums{partial.span(), tiling.runs(), problem.columns, {problem.total}});
  });
}

void launch(const PoolingProblem& problem) {
  const bool is_backward = problem.of_pooled != nullptr;
  launch_kernel(is_backward ? "pooling_backward" : "pooling_forward",
                is_backward ? pooling_backward : pooling_forward,
                (problem.offsets.size - 1) * divide_up(problem.columns, PoolGroups::width),
                PoolGroups::threads, problem,
                are_aligned(problem.columns, problem.hidden, problem.pooled, problem.counts,
                            problem.of_pooled, problem.of_hidden));
}

}  // namespace lockstep::cuda
