#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace lockstep {

/// Places in a global batch, in rising order.
using MicroBatchIndices = std::vector<std::int64_t>;

/// Splits global batches over ranks and micro-batches by cost. Every rank computes the same split.
struct BatchPartitioner {
  /// The tokens that an `auto` micro-batch aims at first: enough for full-speed matrix products, and a bound
  /// on activation memory that, unlike a probe of free memory, is the same in every run.
  static constexpr std::int64_t auto_tokens = 4096;

  /// A GPU needs more, to be busy for longer than its kernels take to launch.
  static constexpr std::int64_t most_auto_tokens(bool on_gpu) { return on_gpu ? 32768 : auto_tokens; }

  int world_size = 1;
  std::optional<std::int64_t> micro_batch_size;  ///< the most samples; empty for `auto`
  /// The length at which a sample's attention costs as much as the rest of it.
  std::int64_t attention_parity = 4608;
  /// Whether attention takes memory for each sample of a micro-batch as if it were the longest. Then `auto`
  /// keeps samples x longest within `padding_allowance` times the micro-batch's tokens.
  bool pads_attention = false;
  static constexpr std::int64_t padding_allowance = 4;
  /// Whether the places of a micro-batch should lie close together, as flash attention's dropout pays for
  /// each one that is skipped. Then samples are balanced only within runs of `nearby_places`.
  bool keeps_places_close = false;
  static constexpr std::int64_t nearby_places = 256;

  /// One rank's micro-batches, for a global batch whose samples have these lengths. There may be none.
  /// `micro_batch_tokens` is for `auto`, and does not change which rank gets a sample.
  std::vector<MicroBatchIndices> partition(std::span<const std::int64_t> lengths, int rank,
                                           std::int64_t micro_batch_tokens = auto_tokens) const;
};

}  // namespace lockstep
