#include "worker/data/batch_source.hpp"

#include "common/errors.hpp"
#include "common/random.hpp"

namespace lockstep {

std::uint64_t BatchSource::key_of(std::int64_t number) const {
  return derive_key(stream_key(seed.value_or(0), Stream::dropout), number);
}

double BatchSource::weight_of(std::int64_t row, std::uint64_t step_key, std::size_t place) const {
  return seed ? data.drawn_weight(row, derive_key(step_key, place)) : data.weight(row);
}

std::vector<double> BatchSource::weights(std::int64_t number) const {
  std::vector<double> all;
  for (const std::int64_t row : plan.rows_of(number))
    all.push_back(weight_of(row, key_of(number), all.size()));
  return all;
}

Step BatchSource::step(std::int64_t number, std::int64_t micro_batch_tokens) const {
  const std::vector<std::int64_t> rows = plan.rows_of(number);
  Step result{.micro_batches = {}, .samples = std::ssize(rows), .rows = rows};
  const std::uint64_t step_key = key_of(number);
  std::vector<std::int64_t> lengths;
  for (const std::int64_t row : rows) {
    result.weight += weight_of(row, step_key, lengths.size());
    result.tokens += lengths.emplace_back(data.length(row));
    if (lengths.back() < 1) throw InputError("the data set gives row {} the length {}", row, lengths.back());
  }
  for (const MicroBatchIndices& part : partitioner.partition(lengths, rank, micro_batch_tokens)) {
    MicroBatch& micro = result.micro_batches.emplace_back();
    std::vector<std::uint64_t> keys;
    for (const std::int64_t place : part) {
      micro.rows.push_back(rows[place]);
      micro.tokens += lengths[place];
      if (seed) keys.push_back(derive_key(step_key, place));
    }
    micro.places = part;
    micro.seed = derive_key(step_key, part.front());
    micro.batch =
        data.batch({micro.rows, keys, device, step_key, std::span(part).first(keys.size()), result.samples});
  }
  return result;
}

void Prefetcher::prepare(std::int64_t number, std::int64_t micro_batch_tokens) {
  if (key_ == std::pair(number, micro_batch_tokens)) return;
  step_ = source_.step(number, micro_batch_tokens);
  key_ = {number, micro_batch_tokens};
}

Step Prefetcher::take(std::int64_t number, std::int64_t micro_batch_tokens) {
  prepare(number, micro_batch_tokens);
  key_ = {};
  return std::move(step_);
}

}  // namespace lockstep
