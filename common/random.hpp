#pragma once

#include <cstdint>

// Randomness is a pure function of what it is for, so no generator has a state to share or to save.
// Changing anything here changes every run, and breaks the resuming of saved ones.
namespace lockstep {

/// Keeps the uses of one seed apart.
enum class Stream : std::uint64_t {
  data_order = 1,
  dropout = 2,
  fresh_weights = 3,
  row_sample = 4,
  held_out = 5,
  source_order = 6,
  synthetic_rows = 7,
  evaluation_masks = 8,
  validation = 9,
  active_blocks = 10,
  generation = 11
};

/// The finalizer of SplitMix64: a bijection in which every input bit reaches every output bit.
constexpr std::uint64_t mix64(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// A new key for the `counter`th thing under `key`.
constexpr std::uint64_t derive_key(std::uint64_t key, std::uint64_t counter) {
  return mix64(mix64(key + 0x9e3779b97f4a7c15) ^ counter);
}

constexpr std::uint64_t stream_key(std::int64_t seed, Stream stream) {
  return derive_key(seed, static_cast<std::uint64_t>(stream));
}

}  // namespace lockstep
