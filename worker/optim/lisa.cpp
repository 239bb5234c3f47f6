#include "worker/optim/lisa.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "common/random.hpp"

namespace lockstep {

std::vector<bool> draw_blocks(const LisaConfig& config, std::int64_t blocks, std::int64_t seed,
                              std::int64_t step) {
  const std::uint64_t key = derive_key(stream_key(seed, Stream::active_blocks), (step - 1) / config.interval);
  std::vector<std::int64_t> order(blocks);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [key](std::int64_t block) { return derive_key(key, block); });
  std::vector<bool> active(blocks);
  for (const std::int64_t block : order | std::views::take(config.layers)) active[block] = true;
  return active;
}

std::vector<bool> thaw_blocks(const LisaConfig& config, const FlatParameters& parameters, std::int64_t seed,
                              std::int64_t step) {
  std::int64_t blocks = 0;
  for (const Segment& segment : parameters.segments()) blocks = std::max(blocks, segment.parameter.block + 1);
  std::vector<bool> active = draw_blocks(config, blocks, seed, step);
  for (const Segment& segment : parameters.segments()) {
    const Parameter& parameter = segment.parameter;
    parameter.value.requires_grad_(parameter.block < 0 || active[parameter.block]);
  }
  return active;
}

}  // namespace lockstep
