#pragma once

#include <cstdint>

namespace lockstep {

/// One place in a model that drops values. Whether it keeps an element is a hash of the row's key, the site
/// and the column, so a mask is never stored, and is the same however rows are spread over ranks.
struct Dropout {
  double probability = 0;
  std::uint32_t site = 0;  ///< differs between the places of one model

  // Both multipliers are below 2^31, so the reference path can do the same in signed 64-bit tensors.
  static constexpr std::uint32_t first_multiplier = 0x21f0aaad;
  static constexpr std::uint32_t second_multiplier = 0x735a2d97;
  static constexpr std::uint32_t column_stride = 0x9e3779b9;

  static constexpr std::uint32_t mix(std::uint32_t x) {
    x = (x ^ (x >> 16)) * first_multiplier;
    x = (x ^ (x >> 15)) * second_multiplier;
    return x ^ (x >> 15);
  }
  static constexpr std::uint32_t bits(std::uint32_t row_key, std::uint32_t column) {
    return mix(row_key + column * column_stride);
  }

  constexpr std::uint32_t site_key() const { return mix(site + 1); }
  /// An element is kept if its bits are at least this. The probability is below 1.
  constexpr std::uint32_t threshold() const { return static_cast<std::uint32_t>(probability * 0x1p32); }
  constexpr float scale() const { return static_cast<float>(1 / (1 - probability)); }
};

}  // namespace lockstep
