#pragma once

#include <map>

#include "worker/ops/cached_attention.hpp"

namespace lockstep {

/// How one forward pass uses the keys and values of earlier ones, and leaves its own. Either its samples are
/// whole prompts, or each is the one newest token of a text.
struct CacheUse {
  at::Tensor cache;                           ///< [layers, slots, 2 * key-value heads * head size]
  at::Tensor slots;                           ///< [tokens]: where each token's go
  std::map<std::int64_t, CachedRuns> runs{};  ///< by a block's window; empty for prompts
};

}  // namespace lockstep
