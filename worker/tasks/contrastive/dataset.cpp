#include "worker/tasks/contrastive/dataset.hpp"

#include <algorithm>

#include "common/errors.hpp"
#include "common/random.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

// What a sample's key is asked for, beside its tokens' dropout and its masks.
constexpr std::uint64_t coin = std::uint64_t{1} << 33;

}  // namespace

Encoding& EmbedderInputs::add(Encoding input, std::int64_t skipped) {
  const auto separator = std::ranges::find(input.ids, tokenizer_.sep_id().value_or(-1));
  rows_.separators.push_back(separator == input.ids.end() ? 0 : separator - input.ids.begin());
  rows_.skipped.push_back(skipped);
  tokens_ += std::ssize(input.ids);
  return encodings_.emplace_back(std::move(input));
}

void EmbedderInputs::add(const PairRows& pairs, std::int64_t row, std::size_t text, TextTokens ids) {
  Encoding input = tokenizer_.wrap(ids);
  if (input.ids.empty())
    throw InputError("{}: one of this row's texts has no tokens", pairs.store().place(row));
  const std::int64_t skipped = pairs.rules(text).skipped(std::ssize(input.ids));
  add(std::move(input), skipped);
}

void EmbedderInputs::assign(const Draw& draw, std::size_t sample, std::size_t input) {
  keys_.add(draw, sample, static_cast<std::int64_t>(input));
  origins_.emplace_back(sample, input);
}

ContrastiveBatch EmbedderInputs::send(at::Device device) const {
  ContrastiveBatch batch{pack(encodings_, keys_, device), rows_, origins_};
  if (std::ranges::max(rows_.skipped) == 0) batch.rows.skipped.clear();
  return batch;
}

Batch PairDataset::batch(const Draw& draw) const {
  std::vector<std::vector<TextTokens>> texts;
  std::size_t most = 0;
  for (const std::int64_t row : draw.rows)
    most = std::max(most, texts.emplace_back(pairs_->texts(row)).size());
  EmbedderInputs inputs(pairs_->rules(0).tokenizer());
  for (std::size_t text = 0; text < most; ++text) {
    for (std::size_t sample = 0; sample < texts.size(); ++sample) {
      if (text >= texts[sample].size()) continue;
      inputs.add(*pairs_, draw.rows[sample], text, texts[sample][text]);
      inputs.assign(draw, sample, text);
    }
  }
  return {{}, inputs.send(draw.device)};
}

std::int64_t PairDataset::length(std::int64_t row) const {
  const std::int64_t special = pairs_->rules(0).tokenizer().special_token_count(/*pair=*/false);
  return store().length(row) + special * std::ssize(pairs_->texts(row));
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
  const std::vector<TextTokens> own = texts_of(store(), row);
  const TextTokens first = own[0];
  const TextTokens second = is_foreign ? texts_of(store(), other)[0] : own[1];
  const auto [first_kept, second_kept] = fit_pair(first.size(), second.size(), room_);
  return {tokenizer_.wrap(first.first(first_kept), second.first(second_kept)), is_foreign};
}

Batch ViewsDataset::batch(const Draw& draw) const {
  EmbedderInputs inputs(tokenizer_);
  std::vector<std::int64_t> masked;
  std::vector<std::int64_t> ids;
  std::vector<std::int64_t> foreign;
  for (std::size_t view = 0; view < views_.size(); ++view) {
    for (std::size_t i = 0; i < draw.rows.size(); ++i) {
      auto [input, is_foreign] = compose(draw.rows[i], draw.keys[i]);
      const std::int64_t start = inputs.tokens();
      const Targets targets = views_[view].apply(inputs.add(std::move(input)).ids, draw.keys[i]);
      inputs.assign(draw, i, view);
      for (const std::int64_t position : targets.positions) masked.push_back(start + position);
      ids.insert(ids.end(), targets.ids.begin(), targets.ids.end());
      foreign.push_back(is_foreign ? 1 : 0);
    }
  }
  ContrastiveBatch batch = inputs.send(draw.device);
  batch.rows.masked = upload(masked, draw.device);
  batch.rows.targets = upload(ids, draw.device);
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

}  // namespace lockstep
