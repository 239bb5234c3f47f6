#pragma once

#include "worker/data/row_schema.hpp"
#include "worker/data/token_store.hpp"
#include "worker/tasks/contrastive/text_rules.hpp"

// The token rows of `task: contrastive`: a query, a positive and any negatives, or the halves of one text,
// end to end and without special tokens.
namespace lockstep {

/// 0 for a token of a row's first text, 1 for its second's, and then 2 and 3 in turn for its negatives'.
inline constexpr TokenColumn<std::uint8_t> text_column{"text"};
/// The row's label, at each of its tokens. Only rows with labels have it.
inline constexpr TokenColumn<float> grade_column{"grade"};

/// It makes a row for each of a query's positives. `modules` has the prompts and the length.
std::unique_ptr<RowEncoder> make_contrastive_encoder(const Tokenizer& tokenizer,
                                                     const EmbeddingModules& modules,
                                                     std::optional<std::int64_t> max_negatives,
                                                     bool has_plain_pairs);

using TextTokens = std::span<const std::int32_t>;

/// At least two, of which the halves of one text may be empty.
std::vector<TextTokens> texts_of(const TokenStore& store, std::int64_t row);

/// A store's rows as texts that are compared with each other.
class PairRows {
 public:
  /// Refuses labels beside negatives.
  PairRows(TokenStore store, const Tokenizer& tokenizer, const EmbeddingModules& modules);

  const TokenStore& store() const { return store_; }
  std::vector<TextTokens> texts(std::int64_t row) const { return texts_of(store_, row); }
  /// For the text with that index in a row.
  const TextRules& rules(std::size_t text) const { return text == 0 ? query_ : document_; }
  /// Whether some row of the files has another label than 1. The second text is then no positive.
  bool is_graded() const { return is_graded_; }
  double grade(std::int64_t row) const { return store_.column(grade_column, row).front(); }

 private:
  TokenStore store_;
  TextRules query_;
  TextRules document_;
  bool is_graded_ = false;
};

}  // namespace lockstep
