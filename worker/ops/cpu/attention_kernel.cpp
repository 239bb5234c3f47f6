#include <atomic>
#include <cmath>

#include <ATen/Parallel.h>

#include "worker/ops/cpu/kernels.hpp"
#include "worker/ops/cpu/tiles.hpp"

namespace lockstep::cpu {
namespace {

/// Queries per block. Scores exist for one block at a time, in forward and again in backward.
constexpr std::int64_t block_rows = 32;

/// One head of one sample.
struct Head {
  Head(const AttentionProblem& problem, std::int64_t task)
      : index(task % problem.heads),
        size(problem.head_size),
        width(problem.heads * size),
        first_query(problem.query_offsets[task / problem.heads]),
        end_query(problem.query_offsets[task / problem.heads + 1]),
        first_key(problem.key_offsets[task / problem.heads]),
        keys(problem.key_offsets[task / problem.heads + 1] - first_key),
        scale(1 / std::sqrt(static_cast<float>(size))) {}

  std::int64_t query_at(std::int64_t row) const { return row * width + index * size; }
  std::int64_t keys_at() const { return first_key * 2 * width + index * size; }
  std::int64_t values_at() const { return keys_at() + width; }

  std::int64_t index, size, width, first_query, end_query, first_key, keys;
  float scale;
};

/// One thread's working memory.
struct Scratch {
  Tile keys, keys_transposed, values, values_transposed, queries, weights, result;
  Tile output_gradient, score_gradient, key_gradient, value_gradient;
};

[[gnu::always_inline]] inline void compute_weights(const AttentionProblem& problem, const Head& head,
                                                   std::int64_t first, std::int64_t rows, Scratch& s) {
  s.weights.reset(rows, head.keys);
  add_product(s.weights, {problem.query + head.query_at(first), head.width, 1}, s.keys_transposed);
  for (std::int64_t i = 0; i < rows; ++i) softmax(s.weights.row(i), head.keys, head.scale);
}

/// Applies the mask of query `row` to one value per key.
[[gnu::always_inline]] inline void drop(const AttentionProblem& problem, const Head& head, std::int64_t row,
                                        float* values) {
  if (problem.dropout_keys == nullptr) return;
  const std::uint32_t key = problem.dropout.row_key(problem.dropout_keys[row]);
  const std::uint32_t threshold = problem.dropout.threshold();
  const float scale = problem.dropout.scale();
  const auto keys = static_cast<std::uint32_t>(head.keys);
  const auto first_column = static_cast<std::uint32_t>(head.index) * keys;
  for (std::uint32_t j = 0; j < keys; ++j) {
    values[j] *= Dropout::bits(key, first_column + j) >= threshold ? scale : 0.0F;
  }
}

LOCKSTEP_VECTORISED void forward_head(const AttentionProblem& problem, const Head& head, float* output,
                                      Scratch& s) {
  s.keys_transposed.load_transposed(problem.key_value + head.keys_at(), 2 * head.width, head.keys, head.size);
  s.values.load(problem.key_value + head.values_at(), 2 * head.width, head.keys, head.size);
  for (std::int64_t first = head.first_query; first < head.end_query; first += block_rows) {
    const std::int64_t rows = std::min(block_rows, head.end_query - first);
    compute_weights(problem, head, first, rows, s);
    for (std::int64_t i = 0; i < rows; ++i) drop(problem, head, first + i, s.weights.row(i));
    s.result.reset(rows, head.size);
    add_product(s.result, plain(s.weights), s.values);
    s.result.store(output + head.query_at(first), head.width);
  }
}

LOCKSTEP_VECTORISED void backward_head(const AttentionProblem& problem, const Head& head,
                                       const float* output_gradient, float* query_gradient,
                                       float* key_value_gradient, Scratch& s) {
  const std::int64_t stride = 2 * head.width;
  s.keys.load(problem.key_value + head.keys_at(), stride, head.keys, head.size);
  s.keys_transposed.load_transposed(problem.key_value + head.keys_at(), stride, head.keys, head.size);
  s.values_transposed.load_transposed(problem.key_value + head.values_at(), stride, head.keys, head.size);
  s.key_gradient.reset(head.keys, head.size);
  s.value_gradient.reset(head.keys, head.size);
  for (std::int64_t first = head.first_query; first < head.end_query; first += block_rows) {
    const std::int64_t rows = std::min(block_rows, head.end_query - first);
    compute_weights(problem, head, first, rows, s);
    s.queries.load(problem.query + head.query_at(first), head.width, rows, head.size);
    s.output_gradient.load(output_gradient + head.query_at(first), head.width, rows, head.size);
    s.score_gradient.reset(rows, head.keys);
    add_product(s.score_gradient, plain(s.output_gradient), s.values_transposed);
    for (std::int64_t i = 0; i < rows; ++i) {
      float* weights = s.weights.row(i);
      float* gradient = s.score_gradient.row(i);
      drop(problem, head, first + i, gradient);
      float mean = 0;
#pragma omp simd reduction(+ : mean)
      for (std::int64_t j = 0; j < head.keys; ++j) mean += weights[j] * gradient[j];
      for (std::int64_t j = 0; j < head.keys; ++j)
        gradient[j] = weights[j] * (gradient[j] - mean) * head.scale;
      drop(problem, head, first + i, weights);
    }
    add_product(s.value_gradient, transposed(s.weights), s.output_gradient);
    add_product(s.key_gradient, transposed(s.score_gradient), s.queries);
    s.result.reset(rows, head.size);
    add_product(s.result, plain(s.score_gradient), s.keys);
    s.result.store(query_gradient + head.query_at(first), head.width);
  }
  s.key_gradient.store(key_value_gradient + head.keys_at(), stride);
  s.value_gradient.store(key_value_gradient + head.values_at(), stride);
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
