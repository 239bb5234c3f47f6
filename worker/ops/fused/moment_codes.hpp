#pragma once

#include <cmath>

#include "worker/ops/fused/span.hpp"

// The 8-bit codes of Adam's moments, from "8-bit Optimizers via Block-wise Quantization". A block has one
// scale, its largest magnitude. Below it lie seven decades, each cut into twice as many equal parts as the
// one before, and a code stands for the middle of a part, for 0 or for 1. They are computed, as a search
// through a table would not vectorise.
namespace lockstep::fused {

inline constexpr int moment_block = 256;

/// Numbers the magnitudes in rising order, where the lowest decade has `Parts` parts.
template <int Parts>
struct Magnitudes {
  static constexpr int zero = Parts - 1;
  static constexpr int one = 128 * Parts;

  struct Decade {
    float start = 1e-7F;
    float step = 9e-7F / Parts;
    int parts = Parts;  ///< which is also the number of its first magnitude

    LOCKSTEP_INLINE Decade next() const { return {start * 10, step * 5, parts * 2}; }
    LOCKSTEP_INLINE void become(const Decade& other, bool does) {
      start = does ? other.start : start;
      step = does ? other.step : step;
      parts = does ? other.parts : parts;
    }
  };

  LOCKSTEP_INLINE static float value_of(int number) {
    Decade own;
    Decade each;
    for (int decade = 1; decade < 7; ++decade) {
      each = each.next();
      own.become(each, number >= each.parts);
    }
    const float middle = own.start + own.step * (static_cast<float>(number - own.parts) + 0.5F);
    return number == zero ? 0.0F : number == one ? 1.0F : middle;
  }

  /// For a magnitude of at most 1. It is never `zero`.
  LOCKSTEP_INLINE static int nearest(float magnitude) {
    Decade own;
    Decade each;
    for (int decade = 1; decade < 7; ++decade) {
      const float lower_step = each.step;
      each = each.next();
      own.become(each, magnitude > each.start + (each.step - lower_step) / 4);
    }
    const int part = static_cast<int>((magnitude - own.start) / own.step);
    const int number = own.parts + (part < 0 ? 0 : part < own.parts ? part : own.parts - 1);
    return magnitude > 1 - each.step / 4 ? one : number;
  }
};

/// Its codes rise from almost -1 to 1.
struct FirstMomentCode {
  static constexpr int of_zero = 127;

  LOCKSTEP_INLINE static float decode(int code) {
    const float magnitude = Magnitudes<1>::value_of(code < of_zero ? of_zero - code : code - of_zero);
    return code < of_zero ? -magnitude : magnitude;
  }
  LOCKSTEP_INLINE static int encode(float value) {
    const int nearest = Magnitudes<1>::nearest(std::abs(value));
    const int number = std::abs(value) > Magnitudes<1>::value_of(1) / 2 ? nearest : 0;
    const int code = value < 0 ? of_zero - number : of_zero + number;
    return code < 0 ? 0 : code;
  }
};

/// Its codes rise from 0 to 1. Nothing is rounded down to 0, where eps would be all that divides the update.
struct SecondMomentCode {
  LOCKSTEP_INLINE static float decode(int code) { return Magnitudes<2>::value_of(code + 1); }
  LOCKSTEP_INLINE static int encode(float value) {
    const int code = Magnitudes<2>::nearest(value) - 1;
    return value > 0 ? code : 0;
  }
};

/// What a block's values are multiplied by before they are encoded.
LOCKSTEP_INLINE float inverse_scale(float largest) { return largest > 0 ? 1 / largest : 0; }

}  // namespace lockstep::fused
