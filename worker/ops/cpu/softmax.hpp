#pragma once

#include <cstdint>

#include "worker/ops/fused/elements.hpp"

// Loops over a row that vectorise.
namespace lockstep::cpu {

[[gnu::always_inline]] inline float largest_of(const float* x, std::int64_t count) {
  float largest = x[0];
#pragma omp simd reduction(max : largest)
  for (std::int64_t i = 0; i < count; ++i) largest = x[i] > largest ? x[i] : largest;
  return largest;
}

/// Replaces x by softmax(scale * x).
[[gnu::always_inline]] inline void softmax(float* x, std::int64_t count, float scale) {
  const float largest = largest_of(x, count);
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (std::int64_t i = 0; i < count; ++i) {
    x[i] = fused::exp_nonpositive((x[i] - largest) * scale);
    total += x[i];
  }
  const float inverse = 1 / total;
  for (std::int64_t i = 0; i < count; ++i) x[i] *= inverse;
}

}  // namespace lockstep::cpu
