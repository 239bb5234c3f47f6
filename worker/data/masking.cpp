#include "worker/data/masking.hpp"

#include "common/errors.hpp"
#include "common/random.hpp"

namespace lockstep {
namespace {

/// Above every position, as those count off the sample's dropout keys.
constexpr std::uint64_t first_view = std::uint64_t{1} << 32;

}  // namespace

Masker::Masker(const Tokenizer& tokenizer, double probability, int view)
    : is_special_(tokenizer.vocab_size()),
      threshold_(static_cast<std::uint64_t>(probability * 0x1p32)),
      view_(view) {
  const std::optional<std::int32_t> mask = tokenizer.mask_id();
  if (!mask)
    throw InputError(
        "the tokenizer has no mask token; add one with tokenizer.special_tokens.mask_token='[MASK]'");
  mask_id_ = *mask;
  for (const std::int32_t id : tokenizer.special_ids()) is_special_.at(id) = true;
}

void Masker::choose(std::span<const std::int32_t> ids, std::uint64_t key, const auto& take) const {
  const std::uint64_t view_key = derive_key(key, first_view + view_);
  for (std::int64_t position = 0; position < std::ssize(ids); ++position) {
    const std::uint64_t bits = derive_key(view_key, position);
    if (bits >> 32 < threshold_ && !is_special_[ids[position]]) take(position, bits);
  }
}

std::int64_t Masker::count(std::span<const std::int32_t> ids, std::uint64_t key) const {
  std::int64_t chosen = 0;
  choose(ids, key, [&](std::int64_t /*position*/, std::uint64_t /*bits*/) { ++chosen; });
  return chosen;
}

Targets Masker::apply(std::span<std::int32_t> ids, std::uint64_t key) const {
  Targets targets;
  choose(ids, key, [&](std::int64_t position, std::uint64_t bits) {
    targets.positions.push_back(position);
    targets.ids.push_back(ids[position]);
    const double fate = static_cast<std::uint32_t>(bits) * 0x1p-32;
    if (fate < 0.8) {
      ids[position] = mask_id_;
    } else if (fate < 0.9) {
      ids[position] = static_cast<std::int32_t>(derive_key(bits, 0) % is_special_.size());
    }
  });
  return targets;
}

}  // namespace lockstep
