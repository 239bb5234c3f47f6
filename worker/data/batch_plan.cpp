#include "worker/data/batch_plan.hpp"

#include <algorithm>
#include <bit>

#include "common/errors.hpp"
#include "common/random.hpp"

namespace lockstep {
namespace {

/// Element `index` of the permutation of [0, size) that `key` picks: a Feistel network over the next power
/// of four, applied until the result is in range.
std::uint64_t permute(std::uint64_t index, std::uint64_t size, std::uint64_t key) {
  constexpr int rounds = 8;
  constexpr int narrowest = 3;  // narrower halves shuffle a handful of rows unevenly
  const int half = std::max(narrowest, (static_cast<int>(std::bit_width(size - 1)) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    for (int round = 0; round < rounds; ++round) {
      const std::uint64_t right = index & mask;
      index = (right << half) | ((index >> half) ^ (derive_key(key, right * rounds + round) & mask));
    }
  } while (index >= size);
  return index;
}

}  // namespace

BatchPlan::BatchPlan(const PlanOptions& options)
    : options_(options),
      steps_per_epoch_((options.rows + (options.drop_last ? 0 : options.batch_size - 1)) /
                       options.batch_size) {
  if (steps_per_epoch_ == 0) {
    throw InputError("train_loader.drop_last leaves no batch: there are {} rows, and a batch takes {}",
                     options.rows, options.batch_size);
  }
}

std::vector<std::int64_t> BatchPlan::rows_of(std::int64_t step) const {
  const std::int64_t epoch = (step - 1) / steps_per_epoch_;
  const std::int64_t first = (step - 1) % steps_per_epoch_ * options_.batch_size;
  const std::uint64_t key = derive_key(stream_key(options_.seed, Stream::data_order), epoch);
  std::vector<std::int64_t> rows(std::min(options_.batch_size, options_.rows - first));
  for (std::int64_t index = first; std::int64_t& row : rows) {
    row = options_.shuffle ? static_cast<std::int64_t>(permute(index, options_.rows, key)) : index;
    ++index;
  }
  return rows;
}

}  // namespace lockstep
