#include "worker/data/batch_plan.hpp"

#include <algorithm>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/random.hpp"
#include "common/rounding.hpp"
#include "worker/data/permutation.hpp"

namespace lockstep {
namespace {

/// (count * part + phase) / whole, rounded down, without overflow.
std::int64_t portion(std::int64_t count, std::int64_t part, std::int64_t whole, std::int64_t phase) {
  return count / whole * part + (count % whole * part + phase) / whole;
}

}  // namespace

BatchPlan::BatchPlan(PlanOptions options)
    : options_(std::move(options)),
      steps_per_epoch_((options_.rows + (options_.drop_last ? 0 : options_.batch_size - 1)) /
                       options_.batch_size) {
  if (steps_per_epoch_ == 0) {
    throw InputError("train_loader.drop_last leaves no batch: there are {} rows, and a batch takes {}",
                     options_.rows, options_.batch_size);
  }
  if (options_.most_steps > 0) steps_per_epoch_ = std::min(steps_per_epoch_, options_.most_steps);
  for (const MixtureComponent& share : options_.mix)
    weight_before_.push_back(weight_before_.back() + share.weight);
}

std::int64_t BatchPlan::samples_per_epoch() const {
  return std::min(options_.rows, steps_per_epoch_ * options_.batch_size);
}

std::vector<std::int64_t> BatchPlan::rows_of(std::int64_t step) const {
  const std::int64_t epoch = (step - 1) / steps_per_epoch_;
  const std::int64_t first = (step - 1) % steps_per_epoch_ * options_.batch_size;
  const std::uint64_t key = derive_key(stream_key(options_.seed, Stream::data_order), epoch);
  std::vector<std::int64_t> rows(std::min(options_.batch_size, options_.rows - first));
  for (std::int64_t index = first; std::int64_t& row : rows) {
    if (options_.mix.empty()) {
      row = options_.shuffle ? permute(index, options_.rows, key) : index;
    } else {
      row = draw(epoch * samples_per_epoch() + index);
    }
    ++index;
  }
  return rows;
}

// The draws are dealt between two halves of the shares as evenly as a line is drawn on a grid, and so on
// within each half. That tells how many draws a share has had before this one, without counting them.
std::int64_t BatchPlan::draw(std::int64_t number) const {
  const std::uint64_t key = stream_key(options_.seed, Stream::source_order);
  std::size_t low = 0;
  for (std::size_t high = options_.mix.size(); high - low > 1;) {
    const std::size_t middle = (low + high) / 2;
    const std::int64_t left = weight_before_[middle] - weight_before_[low];
    const std::int64_t whole = weight_before_[high] - weight_before_[low];
    const std::int64_t phase =
        options_.shuffle ? static_cast<std::int64_t>(derive_key(key, middle) % whole) : whole / 2;
    const std::int64_t left_before = portion(number, left, whole, phase);
    if (portion(number + 1, left, whole, phase) > left_before) {
      high = middle;
      number = left_before;
    } else {
      low = middle;
      number -= left_before;
    }
  }
  const MixtureComponent& share = options_.mix[low];
  const std::int64_t index = number % share.rows;
  const std::uint64_t pass_key = derive_key(derive_key(key, low), number / share.rows);
  return share.first_row + (options_.shuffle ? permute(index, share.rows, pass_key) : index);
}

std::int64_t BatchPlan::steps_for_samples(std::int64_t samples) const {
  const std::int64_t rest = samples % samples_per_epoch();
  return samples / samples_per_epoch() * steps_per_epoch_ + divide_up(rest, options_.batch_size);
}

std::int64_t BatchPlan::steps_for_tokens(std::int64_t tokens, std::int64_t after,
                                         const std::function<std::int64_t(std::int64_t)>& length) const {
  while (tokens > 0) {
    for (const std::int64_t row : rows_of(++after)) tokens -= length(row);
    activity::tick();
  }
  return after;
}

std::string BatchPlan::description() const {
  const auto& [rows, batch_size, seed, shuffle, drop_last, mix, most_steps] = options_;
  return fmt::format("{} {} {} {} {} {}{}", rows, batch_size, seed, shuffle, drop_last, most_steps,
                     describe(mix));
}

std::string describe(const std::vector<MixtureComponent>& mix) {
  std::string text;
  for (const auto& [first_row, rows, weight] : mix) text += fmt::format(" {}+{}:{}", first_row, rows, weight);
  return text;
}

}  // namespace lockstep
