#pragma once

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "worker/ops/fused/problems.hpp"

// The arithmetic of one element, for the kernels of both devices. It has no branch that would keep a CPU's
// loop from vectorising. A GPU has instructions for the first two, without which memory would wait for them.
namespace lockstep::fused {

/// e^x for x <= 0. On a CPU it is good to about one unit in the last place, and below e^-60 it gives 0, which
/// keeps slow subnormal numbers out of the products that follow.
LOCKSTEP_INLINE float exp_nonpositive(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;  // x - n ln 2, in two parts
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const auto power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
  return x < -60.0F ? 0.0F : series * power;
#endif
}

/// Of x >= 1.
LOCKSTEP_INLINE float reciprocal(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, x);
#else
  return 1 / x;
#endif
}

/// Each activation is x times a gate that rises from 0 to 1.
struct Gate {
  float value;
  float slope;

  LOCKSTEP_INLINE float derivative(float x) const { return value + x * slope; }
};

inline constexpr float normal_density_at_0 = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;

/// The normal distribution function, to 7.5e-8: formula 26.2.17 of Abramowitz and Stegun.
LOCKSTEP_INLINE Gate normal(float x) {
  const float density = normal_density_at_0 * exp_nonpositive(-0.5F * x * x);
  const float t = reciprocal(1 + 0.2316419F * std::abs(x));
  const float tail =
      density * t *
      (0.319381530F + t * (-0.356563782F + t * (1.781477937F + t * (-1.821255978F + t * 1.330274429F))));
  return {x < 0 ? tail : 1 - tail, density};
}

LOCKSTEP_INLINE Gate logistic(float x) {
  const float small = exp_nonpositive(-std::abs(x));
  const float upper = reciprocal(1 + small);
  return {x < 0 ? small * upper : upper, small * upper * upper};
}

template <Activation Kind>
LOCKSTEP_INLINE Gate gate_of(float x) {
  if constexpr (Kind == Activation::gelu) {
    return normal(x);
  } else if constexpr (Kind == Activation::gelu_tanh) {
    constexpr float linear = 4 * normal_density_at_0;  // as (1 + tanh u) / 2 is the logistic function of 2 u
    constexpr float cubic = linear * 0.044715F;
    const Gate gate = logistic(x * (linear + cubic * x * x));
    return {gate.value, gate.slope * (linear + 3 * cubic * x * x)};
  } else if constexpr (Kind == Activation::silu) {
    return logistic(x);
  } else {
    return {x > 0 ? 1.0F : 0.0F, 0};
  }
}

template <Activation Kind>
using KindOf = std::integral_constant<Activation, Kind>;

/// Calls `work(kind)`, with the activation as a type. There is no kernel for tanh.
template <typename Work>
LOCKSTEP_INLINE void with_kind(Activation activation, const Work& work) {
  if (activation == Activation::gelu) return work(KindOf<Activation::gelu>());
  if (activation == Activation::gelu_tanh) return work(KindOf<Activation::gelu_tanh>());
  if (activation == Activation::silu) return work(KindOf<Activation::silu>());
  work(KindOf<Activation::relu>());
}

/// What a norm has found of a row.
struct Moments {
  float mean;
  float scale;  ///< 1 over the deviation

  LOCKSTEP_INLINE float normalise(float x) const { return (x - mean) * scale; }
  /// The gradient of x, from that of its `normalised` value. `shared` is the row's mean of the latter
  /// gradient, or 0 for an RMS norm, and `along` the mean of its product with the normalised values.
  LOCKSTEP_INLINE float differentiate(float gradient, float normalised, float shared, float along) const {
    return (gradient - shared - along * normalised) * scale;
  }
};

LOCKSTEP_INLINE void turn_pair(float& first, float& second, float cos, float sin) {
  const float turned = first * cos - second * sin;
  second = second * cos + first * sin;
  first = turned;
}

LOCKSTEP_INLINE float cross_entropy(float target_logit, float largest, float total) {
  return (largest - target_logit) + std::log(total);
}

/// Compile it without fused multiply-add, so that ranks on different processors keep the same weights.
LOCKSTEP_INLINE void adam_step(const AdamFactors& factors, float raw_gradient, float& value,
                               float& first_moment, float& second_moment) {
  // The moments of a rare token's embedding decay until they are subnormal, where they would stick, and where
  // a CPU's arithmetic is a hundred times slower. Values this small move no weight.
  constexpr float least_first = 1e-30F;
  constexpr float least_second = 2 * std::numeric_limits<float>::min();
  // A weight may be infinite, to forbid something.
  const float gradient =
      raw_gradient * factors.gradient + (factors.penalty != 0 ? factors.penalty * value : 0);
  const float first = first_moment + factors.first_share * (gradient - first_moment);
  const float second = factors.beta2 * second_moment + factors.second_share * gradient * gradient;
  value =
      value * factors.shrinkage - factors.stride * (first / (std::sqrt(second) * factors.root + factors.eps));
  const bool rests = std::abs(first) < least_first;
  const float floor = rests ? 0 : least_second;  // or a tiny eps would be the whole divisor
  first_moment = rests ? 0 : first;
  second_moment = second < least_second ? floor : second;
}

}  // namespace lockstep::fused
