#pragma once

#include <bit>
#include <cstdint>

// The exponential function and what is made of it, in forms that vectorise.
namespace lockstep::cpu {

/// e^x for x <= 0, to about one unit in the last place. Below e^-60 it gives 0, which keeps slow subnormal
/// numbers out of the products that follow.
[[gnu::always_inline]] inline float exp_nonpositive(float x) {
  constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;  // x - n ln 2, in two parts
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const auto power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
  return x < -60.0F ? 0.0F : series * power;
}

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
    x[i] = exp_nonpositive((x[i] - largest) * scale);
    total += x[i];
  }
  const float inverse = 1 / total;
  for (std::int64_t i = 0; i < count; ++i) x[i] *= inverse;
}

}  // namespace lockstep::cpu
