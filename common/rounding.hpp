#pragma once

#include <cstdint>

// For counts that are not negative, and sizes above 0.
namespace lockstep {

/// How many parts of `size` hold `count`.
constexpr std::int64_t divide_up(std::int64_t count, std::int64_t size) { return (count + size - 1) / size; }

/// The least multiple of `size` that holds `count`.
constexpr std::int64_t round_up(std::int64_t count, std::int64_t size) {
  return divide_up(count, size) * size;
}

}  // namespace lockstep
