#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "worker/tokenizer/model.hpp"

namespace lockstep::tokenization {

/// BERT's model: takes the longest token that fits, again and again. If none fits, the whole word is the
/// unknown token, which `spec` must name.
class WordPiece final : public Model {
 public:
  explicit WordPiece(ModelSpec spec);

  void encode(std::string_view word, TokenIds& ids) const override;
  std::vector<std::size_t> locate(std::string_view word, std::span<const TokenId> ids) const override;
  const Vocabulary& vocabulary() const override { return vocabulary_; }

 private:
  /// The longest token that is `prefix` plus a start of `rest`. That start is removed from `rest`.
  std::optional<TokenId> take_longest(std::string_view prefix, std::string_view& rest) const;

  TokenId unknown_;
  Vocabulary vocabulary_;
  std::string continuation_prefix_;
  std::size_t max_word_length_;
};

}  // namespace lockstep::tokenization
