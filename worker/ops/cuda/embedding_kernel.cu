#include "worker/ops/cuda/lanes.cuh"

namespace lockstep::cuda {
namespace {

/// Sorted tokens that one thread adds up. An id's tokens may fill many such runs, as a token type's do.
constexpr std::int64_t token_run = 32;

__device__ __forceinline__ bool is_row(std::int64_t id, Span<float> table, std::int64_t columns) {
  return id >= 0 && id < table.size && id * columns < table.size;
}

__global__ void embedding_forward(TableSum problem, Tiling tiling, bool aligned) {
  with_lane(tiling.column(), problem.columns, aligned, [&](auto lane) {
    const std::int64_t token = tiling.first_row();
    Pack sum{};
#pragma unroll
    for (int table = 0; table < TableSum::most_tables; ++table) {
      if (problem.tables[table].data == nullptr) break;
      const std::int64_t id = read(problem.ids[table], token);
      if (is_row(id, problem.tables[table], problem.columns)) {
        sum += lane.load(problem.tables[table], id * problem.columns);
      } else {
        for_pack([&](int i) { sum[i] = NAN; });
      }
    }
    lane.store(problem.output, token * problem.columns, sum);
  });
}

template <typename AnyLane>
__device__ __forceinline__ void add_to_row(const TableUpdate& problem, AnyLane lane, std::int64_t id,
                                           const Pack& sum) {
  if (id != problem.frozen_row && is_row(id, problem.table, problem.columns))
    lane.add_to(problem.table, id * problem.columns, sum);
}

/// Whether the run's first id is also the last of the run before.
__device__ __forceinline__ bool continues(const TableUpdate& problem, std::int64_t run) {
  const std::int64_t first = run * token_run;
  return run > 0 && first < problem.tokens &&
         read(problem.sorted_ids, first) == read(problem.sorted_ids, first - 1);
}

/// Only the run in which an id begins writes its row. The later ones leave their sums in `carried` [runs,
/// columns].
__global__ void embedding_backward(TableUpdate problem, Tiling tiling, bool aligned, Span<float> carried) {
  with_lane(tiling.column(), problem.columns, aligned, [&](auto lane) {
    bool carries = continues(problem, tiling.run_index());
    Pack sum{};
    for (std::int64_t at = tiling.first_row(); at < tiling.end_row(); ++at) {
      sum += lane.load(problem.rows, read(problem.sorted_tokens, at) * problem.columns);
      const std::int64_t id = read(problem.sorted_ids, at);
      if (at + 1 < tiling.end_row() && read(problem.sorted_ids, at + 1) == id) continue;
      carries ? lane.store(carried, tiling.run_index() * problem.columns, sum)
              : add_to_row(problem, lane, id, sum);
      carries = false;
      sum = {};
    }
  });
}

/// The first run that carries a sum for an id adds all of them.
__global__ void embedding_carries(TableUpdate problem, Tiling tiling, bool aligned, Span<float> carried) {
  const std::int64_t first = tiling.run_index();
  const std::int64_t id = read(problem.sorted_ids, first * token_run);
  const auto carries_id = [&](std::int64_t run) {
    return continues(problem, run) && read(problem.sorted_ids, run * token_run) == id;
  };
  if (!carries_id(first) || carries_id(first - 1)) return;
  // The runs that begin with the id end where a binary search finds, so that their loads wait for no other.
  std::int64_t last = first;
  for (std::int64_t end = tiling.runs(); end - last > 1;) {
    const std::int64_t middle = (last + end) / 2;
    (carries_id(middle) ? last : end) = middle;
  }
  with_lane(tiling.column(), problem.columns, aligned, [&](auto lane) {
    Pack sum{};
#pragma unroll 4
    for (std::int64_t run = first; run <= last; ++run) sum += lane.load(carried, run * problem.columns);
    add_to_row(problem, lane, id, sum);
  });
}

}  // namespace

void launch(const TableSum& problem) {
  const Tiling tiling(problem.tokens, problem.columns, 1);
  launch_kernel(
      "embedding_forward", embedding_forward, tiling.blocks(), tiling.threads, problem, tiling,
      are_aligned(problem.columns, problem.tables[0], problem.tables[1], problem.tables[2], problem.output));
}

void launch(const TableUpdate& problem) {
  const Tiling tiling(problem.tokens, problem.columns, token_run);
  const bool aligned = are_aligned(problem.columns, problem.table, problem.rows);
  const Scratch carried(tiling.runs() * problem.columns);
  launch_kernel("embedding_backward", embedding_backward, tiling.blocks(), tiling.threads, problem, tiling,
                aligned, carried.span());
  launch_kernel("embedding_carries", embedding_carries, tiling.blocks(), tiling.threads, problem, tiling,
                aligned, carried.span());
}

}  // namespace lockstep::cuda
