#include <atomic>
#include <cmath>

#include <ATen/Parallel.h>

#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/softmax.hpp"
#include "worker/ops/cpu/tiles.hpp"
#include "worker/ops/cpu/vectorised.hpp"

namespace lockstep::cpu {
namespace {

/// Queries per block. Scores exist for one block at a time, in forward and again in backward.
constexpr std::int64_t block_rows = 32;

/// One query head of one sample.
struct Head {
  Head(const AttentionProblem& problem, std::int64_t task)
      : number(task),
        index(task % problem.heads),
        size(problem.head_size),
        width(problem.heads * size),
        first_query(problem.query_offsets[task / problem.heads]),
        end_query(problem.query_offsets[task / problem.heads + 1]),
        first_key(problem.key_offsets[task / problem.heads]),
        keys(problem.key_offsets[task / problem.heads + 1] - first_key),
        key_stride(2 * problem.key_value_heads * size),
        key_data(problem.key_value + first_key * key_stride +
                 index / (problem.heads / problem.key_value_heads) * size),
        value_data(key_data + key_stride / 2),
        scale(1 / std::sqrt(static_cast<float>(size))) {}

  std::int64_t query_at(std::int64_t row) const { return row * width + index * size; }

  std::int64_t number;  ///< among the heads of all samples
  std::int64_t index, size, width, first_query, end_query, first_key, keys, key_stride;
  const float* key_data;
  const float* value_data;
  float scale;
};

/// Some queries of a head, and the run of its keys that holds all that they see.
struct Block {
  Block(const AttentionMask& mask, const Head& head, std::int64_t first_row)
      : first(first_row),
        rows(std::min(block_rows, head.end_query - first)),
        position(first - head.first_query),
        first_key(mask.first_key(position) / Tile::row_multiple * Tile::row_multiple),
        keys(mask.end_key(position + rows - 1, head.keys) - first_key) {}

  /// Where a head's bias has the entry for query `i` and the first key.
  std::int64_t bias_at(const AttentionProblem& problem, std::int64_t i) const {
    return problem.bias_width / 2 + first_key - position - i;
  }

  std::int64_t first, rows, position, first_key, keys;
};

/// One thread's working memory, which it keeps from call to call.
struct Scratch {
  Tile keys, keys_transposed, values, values_transposed, queries, weights, kept, result;
  Tile output_gradient, score_gradient, key_gradient, value_gradient;
};

Scratch& own_scratch() {
  thread_local Scratch scratch;
  return scratch;
}

/// Makes s.weights [the block's queries, its keys], with zeros for what the mask hides.
template <int Lanes>
[[gnu::always_inline]] inline void compute_weights(const AttentionProblem& problem, const Head& head,
                                                   const Block& block, Scratch& s) {
  s.weights.reset(block.rows, block.keys);
  add_product<Lanes>(s.weights.all(), {problem.query + head.query_at(block.first), head.width, 1},
                     s.keys_transposed.columns(block.first_key, block.keys));
  for (std::int64_t i = 0; i < block.rows; ++i) {
    float* row = s.weights.row(i);
    const std::int64_t begin = problem.mask.first_key(block.position + i) - block.first_key;
    const std::int64_t end = problem.mask.end_key(block.position + i, head.keys) - block.first_key;
    if (problem.mask.alibi) {
      const float slope = problem.slopes[head.index] / head.scale;  // softmax() scales it back
      const auto own = static_cast<std::int32_t>(block.position + i - block.first_key);
      const auto keys = static_cast<std::int32_t>(block.keys);
      for (std::int32_t j = 0; j < keys; ++j) row[j] -= slope * static_cast<float>(std::abs(j - own));
    }
    if (problem.bias != nullptr) {
      const float* bias = problem.bias + head.index * problem.bias_width + block.bias_at(problem, i);
      for (std::int64_t j = 0; j < block.keys; ++j) row[j] += bias[j] / head.scale;
    }
    // Over whole vectors, since a sentence's row would otherwise be all remainder.
    const std::int64_t padded = s.weights.padded_columns();
    std::fill(row, row + begin, -INFINITY);
    std::fill(row + end, row + padded, -INFINITY);
    softmax(row, padded, head.scale);
  }
}

/// Multiplies the weights of the block's query `i` by their dropout's factors, into `kept`.
[[gnu::always_inline]] inline void drop(const AttentionProblem& problem, const Head& head, const Block& block,
                                        std::int64_t i, const Tile& weights, float* kept) {
  const fused::DropoutMask mask = problem.dropout;
  const std::uint32_t key = mask.row_key(mask.keys[block.first + i]);
  const float* row = weights.row(i);
  const auto columns = static_cast<std::int32_t>(weights.padded_columns());
  const auto first_column = static_cast<std::uint32_t>(head.index * head.keys + block.first_key);
#pragma omp simd
  for (std::int32_t j = 0; j < columns; ++j) kept[j] = row[j] * mask.factor(key, first_column + j);
}

template <int Lanes>
[[gnu::always_inline]] inline void forward_head(const AttentionProblem& problem, const Head& head,
                                                float* output, Scratch& s) {
  s.keys_transposed.load_transposed(head.key_data, head.key_stride, head.keys, head.size);
  s.values.load(head.value_data, head.key_stride, head.keys, head.size);
  for (std::int64_t first = head.first_query; first < head.end_query; first += block_rows) {
    const Block block(problem.mask, head, first);
    compute_weights<Lanes>(problem, head, block, s);
    for (std::int64_t i = 0; problem.dropout.keys != nullptr && i < block.rows; ++i)
      drop(problem, head, block, i, s.weights, s.weights.row(i));
    s.result.reset(block.rows, head.size);
    add_product<Lanes>(s.result.all(), plain(s.weights), s.values.rows(block.first_key, block.keys));
    s.result.store(output + head.query_at(first), head.width);
  }
}

template <int Lanes>
[[gnu::always_inline]] inline void backward_head(const AttentionProblem& problem, const Head& head,
                                                 const float* output_gradient, float* query_gradient,
                                                 float* key_value_gradient, Scratch& s) {
  s.keys.load(head.key_data, head.key_stride, head.keys, head.size);
  s.keys_transposed.load_transposed(head.key_data, head.key_stride, head.keys, head.size);
  s.values_transposed.load_transposed(head.value_data, head.key_stride, head.keys, head.size);
  s.key_gradient.reset(head.keys, head.size);
  s.value_gradient.reset(head.keys, head.size);
  for (std::int64_t first = head.first_query; first < head.end_query; first += block_rows) {
    const Block block(problem.mask, head, first);
    compute_weights<Lanes>(problem, head, block, s);
    s.queries.load(problem.query + head.query_at(first), head.width, block.rows, head.size);
    s.output_gradient.load(output_gradient + head.query_at(first), head.width, block.rows, head.size);
    s.score_gradient.reset(block.rows, block.keys);
    add_product<Lanes>(s.score_gradient.all(), plain(s.output_gradient),
                       s.values_transposed.columns(block.first_key, block.keys));
    const std::int64_t columns = s.weights.padded_columns();
    s.kept.reset(1, columns);
    for (std::int64_t i = 0; i < block.rows; ++i) {
      float* weights = s.weights.row(i);
      float* gradient = s.score_gradient.row(i);
      const bool drops = problem.dropout.keys != nullptr;
      if (drops) drop(problem, head, block, i, s.weights, s.kept.row(0));
      const float* kept = drops ? s.kept.row(0) : weights;
      const float scale = head.scale;
      float mean = 0;
#pragma omp simd reduction(+ : mean)
      for (std::int64_t j = 0; j < columns; ++j) mean += kept[j] * gradient[j];
#pragma omp simd
      for (std::int64_t j = 0; j < columns; ++j) {
        gradient[j] = (kept[j] * gradient[j] - weights[j] * mean) * scale;
        weights[j] = kept[j];
      }
      if (problem.bias == nullptr) continue;
      float* of_bias = problem.bias_gradients + head.number * problem.bias_width + block.bias_at(problem, i);
      for (std::int64_t j = 0; j < block.keys; ++j) of_bias[j] += gradient[j] / scale;
    }
    add_product<Lanes>(s.value_gradient.rows(block.first_key, block.keys), transposed(s.weights),
                       s.output_gradient.all());
    add_product<Lanes>(s.key_gradient.rows(block.first_key, block.keys), transposed(s.score_gradient),
                       s.queries.all());
    s.result.reset(block.rows, head.size);
    add_product<Lanes>(s.result.all(), plain(s.score_gradient), s.keys.rows(block.first_key, block.keys));
    s.result.store(query_gradient + head.query_at(first), head.width);
  }
  float* key_gradient = key_value_gradient + head.first_key * 2 * head.width + head.index * head.size;
  s.key_gradient.store(key_gradient, 2 * head.width);
  s.value_gradient.store(key_gradient + head.width, 2 * head.width);
}

/// Threads take heads as they come free, because samples differ widely in length.
template <typename Work>
void for_each_head(const AttentionProblem& problem, const Work& work) {
  const std::int64_t tasks = (std::ssize(problem.key_offsets) - 1) * problem.heads;
  std::atomic<std::int64_t> next = 0;
  const std::int64_t threads = std::min<std::int64_t>(tasks, at::get_num_threads());
  at::parallel_for(0, threads, 1, [&](std::int64_t, std::int64_t) {
    Scratch& scratch = own_scratch();
    for (std::int64_t task = next++; task < tasks; task = next++)
      vectorised([&](auto lanes) { work(lanes, Head(problem, task), scratch); });
  });
}

}  // namespace

void attention_forward(const AttentionProblem& problem, float* output) {
  for_each_head(problem, [&](auto lanes, const Head& head, Scratch& scratch) {
    forward_head<lanes()>(problem, head, output, scratch);
  });
}

void attention_backward(const AttentionProblem& problem, const float* output_gradient, float* query_gradient,
                        float* key_value_gradient) {
  for_each_head(problem, [&](auto lanes, const Head& head, Scratch& scratch) {
    backward_head<lanes()>(problem, head, output_gradient, query_gradient, key_value_gradient, scratch);
  });
}

}  // namespace lockstep::cpu
