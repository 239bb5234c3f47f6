#pragma once

#include <algorithm>
#include <cstdint>

namespace lockstep {

/// What the positions of a query and a key in their sample do to the score of the two.
struct AttentionMask {
  bool causal = false;       ///< a query sees no later key
  std::int64_t window = -1;  ///< a query sees keys at this distance or less; -1 for any distance
  bool alibi = false;        ///< a score loses the head's slope times the distance
  bool has_bias = false;     ///< a score gains AttentionLayout::bias

  bool is_position_free() const { return !causal && window < 0 && !alibi && !has_bias; }

  /// Of a sample's `keys`, the query at `position` sees [first_key, end_key).
  constexpr std::int64_t first_key(std::int64_t position) const {
    return window < 0 ? 0 : std::max<std::int64_t>(position - window, 0);
  }
  constexpr std::int64_t end_key(std::int64_t position, std::int64_t keys) const {
    if (causal) return position + 1;
    return window < 0 || window >= keys - position ? keys : position + window + 1;
  }
};

}  // namespace lockstep
