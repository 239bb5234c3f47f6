#include "worker/data/token_dataset.hpp"

#include "common/random.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {

DropoutKeys::DropoutKeys(const Draw& draw) {
  for (std::size_t i = 0; i < draw.rows.size(); ++i) add(draw, i);
}

void DropoutKeys::add(const Draw& draw, std::size_t i, std::int64_t input) {
  constexpr std::uint64_t second_sample = std::uint64_t{1} << 34;  // which no position reaches
  if (draw.keys.empty()) return;
  keys.push_back(input > 0 ? derive_key(draw.keys[i], second_sample + input - 1) : draw.keys[i]);
  if (draw.places.empty()) return;
  places.step_key = draw.step_key;
  places.places.push_back(draw.places[i] + input * draw.global_rows);
}

PackedTokens pack(std::span<const Sample> samples, const DropoutKeys& dropout, at::Device device) {
  const std::vector<std::uint64_t>& keys = dropout.keys;
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> token_types;
  std::vector<std::int64_t> positions;
  std::vector<std::int64_t> token_keys;
  std::vector<std::int64_t> offsets{0};
  for (std::size_t i = 0; i < samples.size(); ++i) {
    std::ranges::copy(samples[i].ids, std::back_inserter(ids));
    std::ranges::copy(samples[i].token_types, std::back_inserter(token_types));
    token_types.resize(ids.size());
    for (std::int64_t position = 0; position < std::ssize(samples[i].ids); ++position) {
      positions.push_back(position);
      if (!keys.empty()) token_keys.push_back(static_cast<std::uint32_t>(derive_key(keys[i], position)));
    }
    offsets.push_back(std::ssize(ids));
  }
  return {.ids = upload(ids, device),
          .token_types = upload(token_types, device),
          .positions = upload(positions, device),
          .first_tokens = upload(std::vector(offsets.begin(), offsets.end() - 1), device),
          .offsets = offsets,
          .dropout_keys = keys.empty() ? at::Tensor() : upload(token_keys, device),
          .places = dropout.places,
          .device_offsets = upload(std::vector<std::int32_t>(offsets.begin(), offsets.end()), device)};
}

PackedTokens pack(std::span<const Encoding> inputs, const DropoutKeys& dropout, at::Device device) {
  std::vector<Sample> samples;
  for (const Encoding& input : inputs) samples.push_back({input.ids, input.token_types});
  return pack(samples, dropout, device);
}

}  // namespace lockstep
