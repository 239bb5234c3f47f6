#include "worker/data/batch_source.hpp"

#include "common/errors.hpp"
#include "common/random.hpp"

namespace lockstep {

Step BatchSource::step(std::int64_t number, std::int64_t micro_batch_tokens) const {
  const std::vector<std::int64_t> rows = plan.rows_of(number);
  Step result{.micro_batches = {}, .samples = std::ssize(rows), .rows = rows};
  const std::uint64_t step_key = derive_key(stream_key(seed.value_or(0), Stream::dropout), number);
  std::vector<std::int64_t> lengths;
  for (const std::int64_t row : rows) {
    result.weight += seed ? data.drawn_weight(row, derive_key(step_key, lengths.size())) : data.weight(row);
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
