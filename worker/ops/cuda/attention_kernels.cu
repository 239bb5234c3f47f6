#include "worker/ops/cuda/reductions.cuh"

// What padded attention does between its products.
namespace lockstep::cuda {
namespace {

constexpr int attention_threads = 128;

/// One of the rows [samples, heads, rows.count] of a padded tensor.
struct PaddedRow {
  __device__ PaddedRow(std::int64_t index, const SampleRows& rows, std::int64_t heads)
      : sample(index / rows.count / heads),
        head(index / rows.count - sample * heads),
        position(rows.first + index % rows.count),
        packed(read(rows.extents, 2 * sample) + position),
        exists(position < read(rows.extents, 2 * sample + 1)) {}

  std::int64_t sample, head, position;
  std::int64_t packed;  ///< its row in the packed tensor
  bool exists;
};

constexpr std::int64_t count_rows(const SampleRows& rows, std::int64_t heads) {
  return rows.extents.size / 2 * heads * rows.count;
}

template <typename T>
__global__ void copy_heads(HeadCopy problem, bool aligned) {
  const std::int64_t row_threads = divide_up(problem.head_size, pack_size);
  const std::int64_t index = thread_index() / row_threads;
  if (index >= count_rows(problem.rows, problem.heads)) return;
  const PaddedRow row(index, problem.rows, problem.heads);
  const std::int64_t packed = row.packed * problem.packed_stride + row.head * problem.head_size;
  const std::int64_t padded = index * problem.head_size;
  with_lane((thread_index() - index * row_threads) * pack_size, problem.head_size, aligned, [&](auto lane) {
    Pack x{};
    if (row.exists)
      x = problem.pads ? lane.load(problem.packed.as<T>(), packed)
                       : lane.load(problem.padded.as<T>(), padded);
    for_pack([&](int i) { x[i] *= problem.factor; });
    if (problem.pads) lane.store(problem.padded.as<T>(), padded, x);
    if (!problem.pads && row.exists) lane.store(problem.packed.as<T>(), packed, x);
  });
}

/// One query's scores, which a warp reads several times, from the cache after the first.
template <typename T>
class ScoreRow {
 public:
  __device__ ScoreRow(const AttentionWeights& problem, std::int64_t index)
      : problem_(problem),
        query_(index, problem.queries, problem.heads),
        at_(index * problem.keys.count),
        keys_(read(problem.keys.extents, 2 * query_.sample + 1)),
        first_key_(problem.mask.first_key(query_.position)),
        end_key_(query_.exists ? problem.mask.end_key(query_.position, keys_) : 0),
        slope_(problem.mask.alibi ? read(problem.slopes, query_.head) : 0),
        drops_(problem.dropout.keys.data != nullptr && query_.exists),
        dropout_key_(drops_ ? problem.dropout.row_key(read(problem.dropout.keys, query_.packed)) : 0) {
    Normaliser own;
    for_lanes([&](Lane<true> lane) { own.add(scores(lane)); });
    largest_ = over_warp(own.largest, Largest());
    const float total = over_warp(own.total_for(largest_), Sum());
    inverse_total_ = query_.exists ? 1 / total : 0;
  }

  template <typename Work>
  __device__ __forceinline__ void for_lanes(const Work& work) const {
    for (std::int64_t column = std::int64_t{threadIdx.x % warp_size} * pack_size;
         column < problem_.keys.count; column += std::int64_t{warp_size} * pack_size)
      work(Lane<true>(column, column + pack_size));
  }

  __device__ __forceinline__ Pack weights(Lane<true> lane) const {
    Pack x = scores(lane);
    for_pack([&](int i) { x[i] = fused::exp_nonpositive(x[i] - largest_) * inverse_total_; });
    return x;
  }

  __device__ __forceinline__ Pack dropped(Lane<true> lane, Pack x) const {
    const auto first = static_cast<std::uint32_t>(query_.head * keys_ + problem_.keys.first + lane.column);
    if (drops_) for_pack([&](int i) { x[i] *= problem_.dropout.factor(dropout_key_, first + i); });
    return x;
  }

  __device__ std::int64_t at() const { return at_; }

 private:
  __device__ __forceinline__ Pack scores(Lane<true> lane) const {
    Pack x = lane.load(problem_.scores.template as<T>(), at_);
    const std::int64_t key = problem_.keys.first + lane.column;
    const auto ahead = static_cast<float>(key - query_.position);
    const auto first = static_cast<int>(std::clamp<std::int64_t>(first_key_ - key, 0, 8));
    const auto end = static_cast<int>(std::clamp<std::int64_t>(end_key_ - key, 0, 8));
    for_pack([&](int i) {
      x[i] = i >= first && i < end ? x[i] - slope_ * std::abs(ahead + static_cast<float>(i)) : minus_infinity;
    });
    return x;
  }

  const AttentionWeights& problem_;
  PaddedRow query_;
  std::int64_t at_, keys_, first_key_, end_key_;
  float slope_;
  bool drops_;
  std::uint32_t dropout_key_;
  float largest_ = 0;
  float inverse_total_ = 0;
};

template <typename T>
__global__ void attention_weights(AttentionWeights problem) {
  const std::int64_t index = thread_index() / warp_size;
  if (index >= count_rows(problem.queries, problem.heads)) return;
  const ScoreRow<T> row(problem, index);
  const Span<T> gradients = problem.gradients.as<T>();
  float mean = 0;  // of the weights' gradients, by the weights
  if (problem.gradients) {
    row.for_lanes([&](Lane<true> lane) {
      const Pack kept = row.dropped(lane, row.weights(lane));
      const Pack gradient = lane.load(gradients, row.at());
      for_pack([&](int i) { mean += kept[i] * gradient[i]; });
    });
    mean = over_warp(mean, Sum());
  }
  row.for_lanes([&](Lane<true> lane) {
    const Pack weights = row.weights(lane);
    const Pack kept = row.dropped(lane, weights);
    Pack gradient = lane.load(gradients, row.at());
    for_pack([&](int i) { gradient[i] = kept[i] * gradient[i] - weights[i] * mean; });
    lane.store(problem.scores.as<T>(), row.at(), kept);
    lane.store(gradients, row.at(), gradient);
  });
}

}  // namespace

void launch(const HeadCopy& problem) {
  const std::int64_t threads =
      count_rows(problem.rows, problem.heads) * divide_up(problem.head_size, pack_size);
  const bool aligned =
      are_aligned(problem.packed_stride, problem.packed) && are_aligned(problem.head_size, problem.padded);
  with_type(problem.type, [&](auto type) {
    launch_kernel("copy_heads", copy_heads<decltype(type)>, divide_up(threads, attention_threads),
                  attention_threads, problem, aligned);
  });
}

void launch(const AttentionWeights& problem) {
  const std::int64_t blocks =
      divide_up(count_rows(problem.queries, problem.heads), attention_threads / warp_size);
  with_type(problem.type, [&](auto type) {
    launch_kernel("attention_weights", attention_weights<decltype(type)>, blocks, attention_threads, problem);
  });
}

}  // namespace lockstep::cuda
