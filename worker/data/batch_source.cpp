#include "worker/data/batch_source.hpp"

#include <numeric>

#include <ATen/ops/tensor.h>

#include "common/random.hpp"

namespace lockstep {
namespace {

MicroBatch pack(const BatchSource& source, std::int64_t step, std::span<const std::int64_t> global_rows,
                const Hand& hand) {
  const std::uint64_t step_key =
      derive_key(stream_key(source.dropout_seed.value_or(0), Stream::dropout), step);
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> segments;
  std::vector<std::int64_t> positions;
  std::vector<std::int64_t> keys;
  std::vector<std::int64_t> rows;
  std::vector<float> targets;
  MicroBatch batch;
  std::vector<std::int64_t>& offsets = batch.tokens.offsets;
  offsets.push_back(0);
  for (const std::int64_t place : hand) {
    const std::int64_t row = global_rows[place];
    std::ranges::copy(source.store.ids(row), std::back_inserter(ids));
    std::ranges::copy(source.store.segments(row), std::back_inserter(segments));
    const std::uint64_t sample_key = derive_key(step_key, place);
    for (std::int64_t position = 0; position < source.store.length(row); ++position) {
      positions.push_back(position);
      keys.push_back(static_cast<std::uint32_t>(derive_key(sample_key, position)));
    }
    offsets.push_back(std::ssize(ids));
    rows.push_back(row);
    targets.push_back(source.store.targets()[row]);
  }

  const auto upload = [&](at::IntArrayRef values) { return at::tensor(values, at::kLong).to(source.device); };
  batch.tokens.ids = upload(ids);
  batch.tokens.segments = upload(segments);
  batch.tokens.positions = upload(positions);
  batch.tokens.first_tokens = upload({offsets.data(), hand.size()});
  if (source.dropout_seed) batch.tokens.dropout_keys = upload(keys);
  batch.rows = upload(rows);
  batch.targets = at::tensor(at::ArrayRef<float>(targets), at::kFloat).to(source.device);
  return batch;
}

}  // namespace

Step BatchSource::step(std::int64_t number, std::int64_t micro_batch_tokens) const {
  const std::vector<std::int64_t> rows = plan.rows_of(number);
  std::vector<std::int64_t> lengths(rows.size());
  std::ranges::transform(rows, lengths.begin(), [&](std::int64_t row) { return store.length(row); });
  Step result{.micro_batches = {},
              .samples = std::ssize(rows),
              .tokens = std::reduce(lengths.begin(), lengths.end())};
  for (const Hand& hand : dealer.deal(lengths, rank, micro_batch_tokens))
    result.micro_batches.push_back(pack(*this, number, rows, hand));
  return result;
}

}  // namespace lockstep
