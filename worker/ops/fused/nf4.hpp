#pragma once

#include "worker/ops/fused/span.hpp"

// QLoRA's 4-bit NormalFloat, in bitsandbytes' layout. A block of values has one scale, its largest magnitude.
// Each value has the code of the nearest level, and the earlier of two codes is a byte's high half.
namespace lockstep::fused {

inline constexpr int nf4_block = 64;
inline constexpr int nf4_levels = 16;

/// Quantiles of the normal distribution, from -1 to 1.
LOCKSTEP_INLINE constexpr float nf4_level(int code) {
  const float levels[nf4_levels] = {-1.0F,
                                    -0.6961928009986877F,
                                    -0.5250730514526367F,
                                    -0.39491748809814453F,
                                    -0.28444138169288635F,
                                    -0.18477343022823334F,
                                    -0.09105003625154495F,
                                    0.0F,
                                    0.07958029955625534F,
                                    0.16093020141124725F,
                                    0.24611230194568634F,
                                    0.33791524171829224F,
                                    0.44070982933044434F,
                                    0.5626170039176941F,
                                    0.7229568362236023F,
                                    1.0F};
  // Not levels[code], for which a GPU would keep the array in memory.
  float level = 0;
  for (int i = 0; i < nf4_levels; ++i) level = i == code ? levels[i] : level;
  return level;
}

}  // namespace lockstep::fused
