#include "worker/tasks/contrastive/dataset.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/random.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

// What a sample's key is asked for, beside its tokens' dropout and its masks.
constexpr std::uint64_t coin = std::uint64_t{1} << 33;

std::span<const std::int32_t> text_of(const TokenStore& store, std::int64_t row, std::size_t which) {
  const auto first = static_cast<std::size_t>(std::ranges::count(store.column(text_column, row), 0));
  return which == 0 ? store.ids(row).first(first) : store.ids(row).subspan(first);
}

/// The inputs of a batch so far.
struct BatchInputs {
  std::vector<Encoding> encodings;
  DropoutKeys keys;
  std::vector<std::int64_t> embedded;
  std::int64_t tokens = 0;

  /// `place` is that of the embedding's token.
  void add(Encoding input, std::int64_t place, const Draw& draw) {
    const std::size_t sample = encodings.size() % draw.rows.size();
    keys.add(draw, sample, /*second=*/sample != encodings.size());
    embedded.push_back(tokens + place);
    tokens += std::ssize(input.ids);
    encodings.push_back(std::move(input));
  }

  ContrastiveBatch send(at::Device device) const {
    return {pack(encodings, keys, device), upload(embedded, device)};
  }
};

}  // namespace

Batch PairDataset::batch(const Draw& draw) const {
  BatchInputs inputs;
  for (std::size_t which = 0; which < 2; ++which) {
    for (const std::int64_t row : draw.rows) {
      Encoding input = tokenizer_.wrap(text_of(store(), row, which));
      if (input.ids.empty())
        throw InputError("{}: one of this row's texts has no tokens", store().place(row));
      const std::int64_t place = embedded_position(input.ids, tokenizer_);
      inputs.add(std::move(input), place, draw);
    }
  }
  return {{}, inputs.send(draw.device)};
}

std::int64_t PairDataset::length(std::int64_t row) const {
  return store().length(row) + 2 * tokenizer_.special_token_count(/*pair=*/false);
}

ViewsDataset::ViewsDataset(TokenStore store, std::vector<MixtureComponent> mix, const Tokenizer& tokenizer,
                           const Config& config, std::int64_t max_length)
    : StoredDataset(std::move(store)),
      pool_(mix.empty() ? std::vector<MixtureComponent>{{0, size(), 1}} : std::move(mix)),
      tokenizer_(tokenizer),
      room_(max_length - tokenizer_.special_token_count(/*pair=*/true)),
      views_{Masker(tokenizer_, config.mlm.probability)} {
  if (config.contrastive.alpha < 1) views_.emplace_back(tokenizer_, config.contrastive.view_probability, 1);
  if (room_ < 2)
    throw InputError("max_seq_len is {}, which leaves no room for two texts beside the special tokens",
                     max_length);
  for (const MixtureComponent& share : pool_) pooled_rows_ += share.rows;
  if (pooled_rows_ < 2)
    throw InputError("train_loader has one row, but next-segment prediction needs another to draw from");
}

std::int64_t ViewsDataset::other_row(std::int64_t row, std::uint64_t bits) const {
  std::int64_t place = 0;  // among the pooled rows
  for (const MixtureComponent& share : pool_)
    place += std::clamp<std::int64_t>(row - share.first_row, 0, share.rows);
  place = (place + 1 + static_cast<std::int64_t>(bits % (pooled_rows_ - 1))) % pooled_rows_;
  auto share = pool_.begin();
  for (; place >= share->rows; ++share) place -= share->rows;
  return share->first_row + place;
}

std::pair<Encoding, bool> ViewsDataset::compose(std::int64_t row, std::uint64_t key) const {
  const std::uint64_t toss = derive_key(key, coin);
  const bool is_foreign = toss % 2 != 0;
  const std::int64_t other = other_row(row, derive_key(toss, 0));
  const auto first = text_of(store(), row, 0);
  const auto second = is_foreign ? text_of(store(), other, 0) : text_of(store(), row, 1);
  const auto [first_kept, second_kept] = fit_pair(first.size(), second.size(), room_);
  return {tokenizer_.wrap(first.first(first_kept), second.first(second_kept)), is_foreign};
}

Batch ViewsDataset::batch(const Draw& draw) const {
  BatchInputs inputs;
  std::vector<std::int64_t> masked;
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> foreign;
  for (const Masker& view : views_) {
    for (std::size_t i = 0; i < draw.rows.size(); ++i) {
      auto [input, is_foreign] = compose(draw.rows[i], draw.keys[i]);
      const std::int64_t place =
          embedded_position(input.ids, tokenizer_);  // before a random token can be a separator
      const Targets targets = view.apply(input.ids, draw.keys[i]);
      for (const std::int64_t position : targets.positions) masked.push_back(inputs.tokens + position);
      ids.insert(ids.end(), targets.ids.begin(), targets.ids.end());
      foreign.push_back(is_foreign ? 1 : 0);
      inputs.add(std::move(input), place, draw);
    }
  }
  ContrastiveBatch batch = inputs.send(draw.device);
  batch.masked = upload(masked, draw.device);
  batch.targets = upload(ids, draw.device);
  batch.is_foreign = upload(foreign, draw.device);
  return {{}, std::move(batch)};
}

std::int64_t ViewsDataset::length(std::int64_t row) const {
  return std::ssize(views_) *
         (std::min(store().length(row), room_) + tokenizer_.special_token_count(/*pair=*/true));
}

double ViewsDataset::drawn_weight(std::int64_t row, std::uint64_t key) const {
  const Encoding input = compose(row, key).first;
  std::int64_t chosen = 0;
  for (const Masker& view : views_) chosen += view.count(input.ids, key);
  return static_cast<double>(chosen);
}

std::int64_t embedded_position(std::span<const std::int32_t> ids, const Tokenizer& tokenizer) {
  const auto found = std::ranges::find(ids, tokenizer.sep_id().value_or(-1));
  return found == ids.end() ? 0 : found - ids.begin();
}

}  // namespace lockstep
