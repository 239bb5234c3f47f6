#pragma once

#include "common/config/config.hpp"
#include "worker/data/batch_plan.hpp"
#include "worker/data/masking.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/models/embedder.hpp"
#include "worker/tasks/contrastive/rows.hpp"

namespace lockstep {

/// The `extra` of a batch: each sample's first input, then the second of each that has one, and so on.
struct ContrastiveBatch {
  PackedTokens tokens;
  EmbedderRows rows;
  /// For each input, its sample's index in the micro-batch and its own among that sample's inputs.
  std::vector<std::pair<std::int64_t, std::int64_t>> origins{};
  at::Tensor is_foreign{};  ///< for views, [inputs]: 1 if the second segment is another row's, else 0
};

/// Collects the inputs of such a batch.
class EmbedderInputs {
 public:
  explicit EmbedderInputs(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {}

  /// `input` has its special tokens, and is not yet masked. Returns it as it is kept.
  Encoding& add(Encoding input, std::int64_t skipped = 0);
  /// The same for a stored text of a row, which is refused if it has no tokens at all.
  void add(const PairRows& pairs, std::int64_t row, std::size_t text, TextTokens ids);
  /// Says whose the last input is, which keys its dropout.
  void assign(const Draw& draw, std::size_t sample, std::size_t input);

  std::int64_t tokens() const { return tokens_; }
  ContrastiveBatch send(at::Device device) const;

 private:
  const Tokenizer& tokenizer_;
  std::vector<Encoding> encodings_;
  DropoutKeys keys_;
  EmbedderRows rows_;
  std::vector<std::pair<std::int64_t, std::int64_t>> origins_;
  std::int64_t tokens_ = 0;
};

/// A row's texts, each as an input of its own. For training only.
class PairDataset final : public StoredDataset {
 public:
  explicit PairDataset(std::shared_ptr<const PairRows> pairs)
      : StoredDataset(pairs->store()), pairs_(std::move(pairs)) {}

  Batch batch(const Draw& draw) const override;
  std::int64_t length(std::int64_t row) const override;

 private:
  std::shared_ptr<const PairRows> pairs_;
};

/// A row's first text, and its second or another row's first, as one input that is masked once for each view.
/// It weighs as much as its views have masked tokens. For training only.
class ViewsDataset final : public StoredDataset {
 public:
  /// With a `mix`, other rows come only from its shares.
  ViewsDataset(TokenStore store, std::vector<MixtureComponent> mix, const Tokenizer& tokenizer,
               const Config& config, std::int64_t max_length);

  Batch batch(const Draw& draw) const override;
  /// As with the row's own second text, in all views.
  std::int64_t length(std::int64_t row) const override;
  double drawn_weight(std::int64_t row, std::uint64_t key) const override;

 private:
  /// The input, and whether its second segment is another row's.
  std::pair<Encoding, bool> compose(std::int64_t row, std::uint64_t key) const;

  std::int64_t other_row(std::int64_t row, std::uint64_t bits) const;

  std::vector<MixtureComponent> pool_;
  std::int64_t pooled_rows_ = 0;
  const Tokenizer& tokenizer_;
  std::int64_t room_;  ///< beside the special tokens
  std::vector<Masker> views_;
};

}  // namespace lockstep
