#pragma once

#include <vector>

#include <ATen/core/Tensor.h>

namespace lockstep {

/// The keys that the newest token of each sample sees: a run of a cache's slots, which ends with its own.
struct CachedRuns {
  /// A `window` is as in AttentionMask.
  CachedRuns(std::vector<std::int64_t> newest_slots, std::vector<std::int64_t> sample_lengths,
             std::int64_t window, at::Device device);

  std::vector<std::int64_t> last_slots;
  std::vector<std::int64_t> lengths;
  // The same on the device, [samples, longest], with the newest key first. A shorter run is filled up.
  at::Tensor slots;
  at::Tensor is_filler;
};

}  // namespace lockstep
