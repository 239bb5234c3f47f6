#include "worker/data/batch_partitioner.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <queue>

#include "common/rounding.hpp"

namespace lockstep {
namespace {

/// Gives each of `places`, costliest first, to the cheapest of `count` parts that has room.
std::vector<MicroBatchIndices> balance(MicroBatchIndices places, std::span<const std::int64_t> costs,
                                       std::int64_t count, std::int64_t capacity) {
  std::ranges::stable_sort(places, std::greater{}, [&](std::int64_t place) { return costs[place]; });
  using Load = std::pair<std::int64_t, std::int64_t>;  // a part's cost, and its number
  std::priority_queue<Load, std::vector<Load>, std::greater<>> open;
  for (std::int64_t part = 0; part < count; ++part) open.emplace(0, part);
  std::vector<MicroBatchIndices> parts(count);
  for (const std::int64_t place : places) {
    const auto [cost, part] = open.top();
    open.pop();
    parts[part].push_back(place);
    if (std::ssize(parts[part]) < capacity) open.emplace(cost + costs[place], part);
  }
  for (MicroBatchIndices& part : parts) std::ranges::sort(part);
  return parts;
}

/// As balance(). While there are over `nearby` places, it first cuts them in two, and the parts with them.
std::vector<MicroBatchIndices> balance_nearby(const MicroBatchIndices& places,
                                              std::span<const std::int64_t> costs, std::int64_t count,
                                              std::int64_t capacity, std::int64_t nearby) {
  const std::int64_t size = std::ssize(places);
  if (size <= nearby || count < 2 || size < count) return balance(places, costs, count, capacity);
  const std::int64_t left = count / 2;
  const std::int64_t right = count - left;
  std::vector<std::int64_t> sums{0};
  for (const std::int64_t place : places) sums.push_back(sums.back() + costs[place]);
  const std::int64_t even = std::ranges::lower_bound(sums, sums.back() / count * left) - sums.begin();
  const auto cut = places.begin() + std::clamp(even, std::max(left, size - right * capacity),
                                               std::min(size - right, left * capacity));
  std::vector<MicroBatchIndices> parts = balance_nearby({places.begin(), cut}, costs, left, capacity, nearby);
  std::ranges::move(balance_nearby({cut, places.end()}, costs, right, capacity, nearby),
                    std::back_inserter(parts));
  return parts;
}

/// Splits micro-batches by length, until none of several samples has more than `most` tokens when it is
/// padded.
std::vector<MicroBatchIndices> limit_padding(std::vector<MicroBatchIndices> parts,
                                             std::span<const std::int64_t> lengths, std::int64_t most) {
  std::vector<MicroBatchIndices> limited;
  for (MicroBatchIndices& part : parts) {
    std::ranges::stable_sort(part, std::greater{}, [&](std::int64_t place) { return lengths[place]; });
    for (auto first = part.begin(); first != part.end();) {
      const auto end = first + std::clamp<std::int64_t>(most / lengths[*first], 1, part.end() - first);
      std::ranges::sort(limited.emplace_back(first, end));
      first = end;
    }
  }
  return limited;
}

}  // namespace

std::vector<MicroBatchIndices> BatchPartitioner::partition(std::span<const std::int64_t> lengths, int rank,
                                                           std::int64_t micro_batch_tokens) const {
  const std::int64_t samples = std::ssize(lengths);
  std::vector<std::int64_t> costs(samples);
  std::ranges::transform(lengths, costs.begin(),
                         [&](std::int64_t length) { return length * (attention_parity + length); });
  MicroBatchIndices places(samples);
  std::iota(places.begin(), places.end(), 0);

  // A rank may get more than an even share of the samples, but never an extra pass for it.
  const std::int64_t size = micro_batch_size.value_or(samples);
  const std::int64_t capacity = round_up(divide_up(samples, world_size), size);
  const std::int64_t nearby = keeps_places_close ? nearby_places : samples;
  const MicroBatchIndices own = balance_nearby(places, costs, world_size, capacity, nearby)[rank];

  std::int64_t tokens = 0;
  for (const std::int64_t place : own) tokens += lengths[place];
  const std::int64_t passes = micro_batch_size
                                  ? divide_up(std::ssize(own), size)
                                  : std::min(std::ssize(own), divide_up(tokens, micro_batch_tokens));
  std::vector<MicroBatchIndices> parts = balance_nearby(own, costs, passes, size, nearby);
  if (micro_batch_size || !pads_attention) return parts;
  return limit_padding(std::move(parts), lengths, padding_allowance * micro_batch_tokens);
}

}  // namespace lockstep
