#include <atomic>
#include <cmath>

#include <ATen/Parallel.h>

#include "worker/ops/cpu/kernels.hpp"
#include "worker/ops/cpu/tiles.hpp"

namespace lockstep::cpu {
namespace {

/// Queries per block. Scores exist for one block at a time, in forward and again in backward.
constexpr std::int64_t block_rows = 32;

/// One query head of one sample.
struct Head {
  Head(const AttentionProblem& problem, std::int64_t task)
      : index(task % problem.heads),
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

  std::int64_t first, rows, position, first_key, keys;
};

/// One thread's working memory.
struct Scratch {
  Tile keys, keys_transposed, values, values_transposed, queries, weights, result;
  Tile output_gradient, score_gradient, key_gradient, value_gradient;
};

/// Makes s.weights [the block's queries, its keys], with zeros for what the mask hides.
[[gnu::always_inline]] inline void compute_weights(const AttentionProblem& problem, const Head& head,
                                                   const Block& block, Scratch& s) {
  s.weights.reset(block.rows, block.keys);
  add_product(s.weights.all(), {problem.query + head.query_at(block.first), head.width, 1},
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
    softmax(row + begin, end - begin, head.scale);
    std::fill(row, row + begin, 0.0F);
    std::fill(row + end, row + block.keys, 0.0F);
  }
}

/// Applies the dropout of the block's query `i` to one value for each of the block's keys.
[[gnu::always_inline]] inline void drop(const AttentionProblem& problem, const Head& head, const Block& block,
                                        std::int64_t i, float* values) {
  if (problem.dropout_keys == nullptr) return;
  const std::uint32_t key = problem.dropout.row_key(problem.dropout_keys[block.first + i]);
  const std::uint32_t threshold = problem.dropout.threshold();
  const float scale = problem.dropout.scale();
  const auto keys = static_cast<std::uint32_t>(block.keys);
  const auto first_column = static_cast<std::uint32_t>(head.index * head.keys + block.first_key);
  for (std::uint32_t j = 0; j < keys; ++j) {
    values[j] *= Dropout::bits(key, first_column + j) >= threshold ? scale : 0.0F;
  }
}

LOCKSTEP_VECTORISED void forward_head(const AttentionProblem& problem, const Head& head, float* output,
                                      Scratch& s) {
  s.keys_transposed.load_transposed(head.key_data, head.key_stride, head.keys, head.size);
  s.values.load(head.value_data, head.key_stride, head.keys, head.size);
  for (std::int64_t first = head.first_query; first < head.end_query; first += block_rows) {
    const Block block(problem.mask, head, first);
    compute_weights(problem, head, block, s);
    for (std::int64_t i = 0; i < block.rows; ++i) drop(problem, head, block, i, s.weights.row(i));
    s.result.reset(block.rows, head.size);
    add_product(s.result.all(), plain(s.weights), s.values.rows(block.first_key, block.keys));
    s.result.store(output + head.query_at(first), head.width);
  }
}

LOCKSTEP_VECTORISED void backward_head(const AttentionProblem& problem, const Head& head,
                                       const float* output_gradient, float* query_gradient,
                                       float* key_value_gradient, Scratch& s) {
  s.keys.load(head.key_data, head.key_stride, head.keys, head.size);
  s.keys_transposed.load_transposed(head.key_data, head.key_stride, head.keys, head.size);
  s.values_transposed.load_transposed(head.value_data, head.key_stride, head.keys, head.size);
  s.key_gradient.reset(head.keys, head.size);
  s.value_gradient.reset(head.keys, head.size);
  for (std::int64_t first = head.first_query; first < head.end_query; first += block_rows) {
    const Block block(problem.mask, head, first);
    compute_weights(problem, head, block, s);
    s.queries.load(problem.query + head.query_at(first), head.width, block.rows, head.size);
    s.output_gradient.load(output_gradient + head.query_at(first), head.width, block.rows, head.size);
    s.score_gradient.reset(block.rows, block.keys);
    add_product(s.score_gradient.all(), plain(s.output_gradient),
                s.values_transposed.columns(block.first_key, block.keys));
    for (std::int64_t i = 0; i < block.rows; ++i) {
      float* weights = s.weights.row(i);
      float* gradient = s.score_gradient.row(i);
      drop(problem, head, block, i, gradient);
      float mean = 0;
#pragma omp simd reduction(+ : mean)
      for (std::int64_t j = 0; j < block.keys; ++j) mean += weights[j] * gradient[j];
      for (std::int64_t j = 0; j < block.keys; ++j)
        gradient[j] = weights[j] * (gradient[j] - mean) * head.scale;
      drop(problem, head, block, i, weights);
    }
    add_product(s.value_gradient.rows(block.first_key, block.keys), transposed(s.weights),
                s.output_gradient.all());
    add_product(s.key_gradient.rows(block.first_key, block.keys), transposed(s.score_gradient),
                s.queries.all());
    s.result.reset(block.rows, head.size);
    add_product(s.result.all(), plain(s.score_gradient), s.keys.rows(block.first_key, block.keys));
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
  at::parallel_for(0, std::min<std::int64_t>(tasks, at::get_num_threads()), 1,
                   [&](std::int64_t, std::int64_t) {
                     Scratch scratch;
                     for (std::int64_t task = next++; task < tasks; task = next++)
                       work(Head(problem, task), scratch);
                   });
}

}  // namespace

void attention_forward(const AttentionProblem& problem, float* output) {
  for_each_head(problem,
                [&](const Head& head, Scratch& scratch) { forward_head(problem, head, output, scratch); });
}

void attention_backward(const AttentionProblem& problem, const float* output_gradient, float* query_gradient,
                        float* key_value_gradient) {
  for_each_head(problem, [&](const Head& head, Scratch& scratch) {
    backward_head(problem, head, output_gradient, query_gradient, key_value_gradient, scratch);
  });
}

}  // namespace lockstep::cpu
