#include "worker/tokenizer/wordpiece.hpp"

#include <algorithm>
#include <utility>

#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {

WordPiece::WordPiece(ModelSpec spec)
    : unknown_(unknown_id(spec).value()),
      vocabulary_(std::move(spec.vocabulary)),
      continuation_prefix_(std::move(spec.options.continuation_prefix)),
      max_word_length_(spec.options.max_word_length) {}

void WordPiece::encode(std::string_view word, TokenIds& ids) const {
  if (word.size() > max_word_length_ &&
      word.size() - std::ranges::count_if(word, is_continuation_byte) > max_word_length_) {
    ids.push_back(unknown_);
    return;
  }
  const std::size_t start = ids.size();
  for (std::string_view prefix; !word.empty(); prefix = continuation_prefix_) {
    const auto id = take_longest(prefix, word);
    if (!id) {
      ids.resize(start);
      ids.push_back(unknown_);
      return;
    }
    ids.push_back(*id);
  }
}

std::vector<std::size_t> WordPiece::locate(std::string_view word, std::span<const TokenId> ids) const {
  std::vector<std::size_t> starts;
  std::string_view rest = word;
  for (std::string_view prefix; starts.size() < ids.size(); prefix = continuation_prefix_) {
    starts.push_back(word.size() - rest.size());
    take_longest(prefix, rest);
  }
  return starts;
}

std::optional<TokenId> WordPiece::take_longest(std::string_view prefix, std::string_view& rest) const {
  std::string candidate(prefix);
  candidate += rest.substr(0, vocabulary_.longest_token());
  // A candidate that ends inside a character is not UTF-8, so it is not found.
  for (; candidate.size() > prefix.size(); candidate.pop_back()) {
    if (const auto id = vocabulary_.find(candidate)) {
      rest.remove_prefix(candidate.size() - prefix.size());
      return id;
    }
  }
  return std::nullopt;
}

}  // namespace lockstep::tokenization
