#include "worker/data/token_dataset.hpp"

#include "common/random.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

void append_targets(const TokenStore& store, std::int64_t row, std::vector<float>& targets) {
  if (!store.is_multi_label()) return targets.push_back(store.targets(row).front());
  const std::size_t first = targets.size();
  targets.resize(first + store.class_counts().size());
  for (const float id : store.targets(row)) targets[first + static_cast<std::size_t>(id)] = 1;
}

}  // namespace

PackedTokens pack(std::span<const Sample> samples, std::span<const std::uint64_t> keys, at::Device device) {
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> segments;
  std::vector<std::int64_t> positions;
  std::vector<std::int64_t> token_keys;
  std::vector<std::int64_t> offsets{0};
  for (std::size_t i = 0; i < samples.size(); ++i) {
    std::ranges::copy(samples[i].ids, std::back_inserter(ids));
    std::ranges::copy(samples[i].segments, std::back_inserter(segments));
    for (std::int64_t position = 0; position < std::ssize(samples[i].ids); ++position) {
      positions.push_back(position);
      if (!keys.empty()) token_keys.push_back(static_cast<std::uint32_t>(derive_key(keys[i], position)));
    }
    offsets.push_back(std::ssize(ids));
  }
  return {.ids = upload(ids, device),
          .segments = upload(segments, device),
          .positions = upload(positions, device),
          .first_tokens = upload(std::vector(offsets.begin(), offsets.end() - 1), device),
          .offsets = offsets,
          .dropout_keys = keys.empty() ? at::Tensor() : upload(token_keys, device),
          .dropout_seed = keys.empty() ? 0 : keys.front(),
          .device_offsets = upload(std::vector<std::int32_t>(offsets.begin(), offsets.end()), device)};
}

PackedTokens pack(std::span<const Encoding> inputs, std::span<const std::uint64_t> keys, at::Device device) {
  std::vector<Sample> samples;
  for (const Encoding& input : inputs) samples.push_back({input.ids, input.segments});
  return pack(samples, keys, device);
}

Batch TokenDataset::batch(const Draw& draw) const {
  std::vector<Sample> samples;
  std::vector<float> targets;
  for (const std::int64_t row : draw.rows) {
    samples.push_back({store().ids(row), store().segments(row)});
    append_targets(store(), row, targets);
  }
  const at::Tensor sent = upload(targets, draw.device);
  return {{store().is_multi_label() ? sent.view({std::ssize(samples), -1}) : sent},
          pack(samples, draw.keys, draw.device)};
}

double TokenDataset::weight(std::int64_t row) const {
  if (class_weights_.empty() || store().is_multi_label()) return 1;
  return class_weights_[static_cast<std::size_t>(store().targets(row).front())];
}

}  // namespace lockstep
