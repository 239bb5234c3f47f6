#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "worker/tokenizer/json_node.hpp"
#include "worker/tokenizer/normalizer.hpp"
#include "worker/tokenizer/vocabulary.hpp"

namespace lockstep::tokenization {

/// A token such as [SEP] that is found in the text before it is split into words.
struct AddedToken {
  std::string content;
  bool single_word = false;  ///< not found next to a letter or digit
  bool lstrip = false;       ///< swallows the white space before it
  bool rstrip = false;       ///< swallows the white space after it
  bool normalized = false;   ///< found in the normalized text, not in the raw one
  bool special = false;      ///< left out of a decoded text on request
};

/// From an object with the fields above, or from a string, which is a special token. `special` says
/// whether an object that leaves it open is one; special tokens are not normalized by default.
AddedToken read_added_token(const JsonNode& node, bool special);

/// Finds added tokens in a text: the leftmost, and of those the longest.
class TokenMatcher {
 public:
  void add(std::string_view pattern, const AddedToken& token, TokenId id);
  bool empty() const { return entries_.empty(); }

  /// Goes through `text` in order: passes on each token that is found, with its offset, and what lies
  /// between them, unless that is empty.
  void split(std::string_view text, const std::function<void(TokenId, std::size_t)>& found,
             const std::function<void(std::string_view)>& other) const;

 private:
  struct Entry {
    AddedToken token;
    TokenId id;
    std::size_t length;
  };

  const Entry* longest_at_start(std::string_view text) const;

  std::array<bool, 256> first_bytes_{};
  /// A trie: from a node's number times 256 plus a byte to the next node's number. The root is 0.
  std::unordered_map<std::size_t, std::size_t> edges_;
  std::unordered_map<std::size_t, Entry> entries_;  ///< by node
};

struct AddedTokens {
  Vocabulary ids;
  std::map<TokenId, AddedToken> by_id;
  TokenMatcher raw;
  TokenMatcher normalized;
};

/// Numbers `tokens` as `tokenizers` does, whatever ids the files state: one in `vocabulary` keeps its id,
/// and the others follow the vocabulary in order. A token that comes twice keeps its last options, but
/// stays special.
AddedTokens number_added_tokens(std::span<const AddedToken> tokens, const Vocabulary& vocabulary,
                                const Normalizer& normalize);

}  // namespace lockstep::tokenization
