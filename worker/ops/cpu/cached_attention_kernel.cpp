#include <cmath>
#include <vector>

#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/cpu/softmax.hpp"

namespace lockstep::cpu {

// A task is one key-value head of one sample, whose keys and values are read once for all its query heads.
void attend_to_cache(const CachedAttentionProblem& problem, float* output) {
  const std::int64_t size = problem.head_size;
  const std::int64_t shared = problem.key_value_heads;
  const std::int64_t group = problem.heads / shared;
  const std::int64_t stride = 2 * shared * size;
  const std::int64_t samples = std::ssize(problem.lengths);
  const float scale = 1 / std::sqrt(static_cast<float>(size));
  // Head by head, so that each thread gets samples of every length.
  for_each_row(shared * samples, std::ranges::max(problem.lengths) * group * size, [&](std::int64_t task) {
    const std::int64_t sample = task % samples;
    const std::int64_t first_head = task / samples * group;
    const std::int64_t length = problem.lengths[sample];
    const float* keys =
        problem.cache + (problem.last_slots[sample] + 1 - length) * stride + task / samples * size;
    const float* queries = problem.query + (sample * problem.heads + first_head) * size;
    float* results = output + (sample * problem.heads + first_head) * size;
    thread_local std::vector<float> scratch;
    scratch.resize(group * length);
    float* const weights = scratch.data();
    for (std::int64_t j = 0; j < length; ++j) {
      const float* key = keys + j * stride;
      for (std::int64_t k = 0; k < size; k += 16) __builtin_prefetch(key + 8 * stride + k);
      for (std::int64_t head = 0; head < group; ++head) {
        float score = 0;
#pragma omp simd reduction(+ : score)
        for (std::int64_t k = 0; k < size; ++k) score += queries[head * size + k] * key[k];
        weights[head * length + j] = score;
      }
    }
    for (std::int64_t head = 0; head < group; ++head) {
      float* row = weights + head * length;
      for (std::int64_t j = 0; !problem.slopes.empty() && j < length; ++j)
        row[j] -= problem.slopes[first_head + head] / scale * static_cast<float>(length - 1 - j);
      softmax(row, length, scale);
    }
    std::fill_n(results, group * size, 0.0F);
    for (std::int64_t j = 0; j < length; ++j) {
      const float* value = keys + j * stride + stride / 2;
      for (std::int64_t k = 0; k < size; k += 16) __builtin_prefetch(value + 8 * stride + k);
      for (std::int64_t head = 0; head < group; ++head) {
        const float weight = weights[head * length + j];
#pragma omp simd
        for (std::int64_t k = 0; k < size; ++k) results[head * size + k] += weight * value[k];
      }
    }
  });
}

}  // namespace lockstep::cpu
