#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "worker/tokenizer/model.hpp"
#include "worker/tokenizer/splitter.hpp"

namespace lockstep::tokenization {

/// Byte-pair encoding: starts from characters and joins the neighbours whose merge ranks first, until no
/// merge applies. A word of n characters takes O(n log n).
class Bpe final : public Model {
 public:
  explicit Bpe(ModelSpec spec);

  void encode(std::string_view word, TokenIds& ids) const override;
  std::vector<std::size_t> locate(std::string_view word, std::span<const TokenId> ids) const override;
  const Vocabulary& vocabulary() const override { return vocabulary_; }

 private:
  struct Rule {
    std::size_t rank;
    TokenId result;
  };

  const Rule* find_rule(TokenId left, TokenId right) const;
  /// Calls `take(id, offset)` for each token of `word` before any merge.
  template <typename Take>
  void for_each_symbol(std::string_view word, const Take& take) const;
  /// Merges the tokens from `ids[start]` on.
  void merge(TokenIds& ids, std::size_t start) const;

  std::optional<TokenId> unknown_;
  Vocabulary vocabulary_;
  bool fuse_unknown_;
  bool ignore_merges_;
  boost::unordered_flat_map<std::uint64_t, Rule> rules_;
  /// The tokens of the first characters, which include the byte-level alphabet.
  std::array<std::optional<TokenId>, 0x180> character_ids_;
  ByteIds byte_ids_;  ///< empty without byte fallback
  /// By id: merging this token's text has been seen to give the token. It spares the merging of most words
  /// that a WordCache lacks, and needs neither a lock nor eviction.
  mutable std::vector<std::atomic<bool>> merges_to_itself_;
};

/// Cuts before each run of `sign` where that changes no token. For the SentencePiece models, which take a
/// whole text as one word, it lets a WordCache do most of the work. Nothing for other models.
std::optional<Splitter> splitter_before_signs(const ModelSpec& spec, std::string_view sign);

}  // namespace lockstep::tokenization
