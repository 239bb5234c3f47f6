#include "worker/tokenizer/added_tokens.hpp"

#include <algorithm>

#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

std::size_t edge_key(std::size_t node, char byte) { return node * 256 + static_cast<unsigned char>(byte); }

bool touches_word(std::string_view text, std::size_t start, std::size_t end) {
  return (start > 0 && is_word_character(previous_character(text, start))) ||
         (end < text.size() && is_word_character(next_character(text, end)));
}

std::size_t skip_space(std::string_view text, std::size_t position) {
  for (std::size_t next = position; next < text.size() && is_white_space(next_character(text, next));) {
    position = next;
  }
  return position;
}

}  // namespace

AddedToken read_added_token(const JsonNode& node, bool special) {
  if (node.is_string()) return {.content = node.string(), .special = true};
  node.allow_only({"__type", "id", "content", "single_word", "lstrip", "rstrip", "normalized", "special"});
  return {.content = node["content"].string(),
          .single_word = node["single_word"].boolean_or(false),
          .lstrip = node["lstrip"].boolean_or(false),
          .rstrip = node["rstrip"].boolean_or(false),
          .normalized = node["normalized"].boolean_or(!node["special"].boolean_or(special)),
          .special = special || node["special"].boolean_or(false)};
}

void TokenMatcher::add(std::string_view pattern, const AddedToken& token, TokenId id) {
  if (pattern.empty()) return;
  first_bytes_[static_cast<unsigned char>(pattern.front())] = true;
  std::size_t node = 0;
  for (const char byte : pattern) {
    node = edges_.try_emplace(edge_key(node, byte), edges_.size() + 1).first->second;
  }
  entries_.try_emplace(node, Entry{token, id, pattern.size()});
}

void TokenMatcher::split(std::string_view text, const std::function<void(TokenId, std::size_t)>& found,
                         const std::function<void(std::string_view)>& other) const {
  std::size_t done = 0;
  const auto may_match = [this](char byte) { return first_bytes_[static_cast<unsigned char>(byte)]; };
  for (std::size_t position = 0;;) {
    position = std::find_if(text.begin() + position, text.end(), may_match) - text.begin();
    if (position == text.size()) break;
    const std::size_t start = position;
    const Entry* entry = longest_at_start(text.substr(start));
    position += entry != nullptr ? entry->length : 1;
    if (entry == nullptr || (entry->token.single_word && touches_word(text, start, position))) continue;

    // A token made of white space may start inside what the one before swallowed.
    std::string_view before = text.substr(done, std::max(start, done) - done);
    if (entry->token.lstrip) before = without_trailing_space(before);
    if (!before.empty()) other(before);
    found(entry->id, std::min(start, done + before.size()));
    done = entry->token.rstrip ? skip_space(text, std::max(position, done)) : position;
  }
  if (done < text.size()) other(text.substr(done));
}

const TokenMatcher::Entry* TokenMatcher::longest_at_start(std::string_view text) const {
  const Entry* longest = nullptr;
  std::size_t node = 0;
  for (const char byte : text) {
    const auto edge = edges_.find(edge_key(node, byte));
    if (edge == edges_.end()) break;
    node = edge->second;
    if (const auto entry = entries_.find(node); entry != entries_.end()) longest = &entry->second;
  }
  return longest;
}

AddedTokens number_added_tokens(std::span<const AddedToken> tokens, const Vocabulary& vocabulary,
                                const Normalizer& normalize) {
  AddedTokens added;
  for (const AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    const auto fresh = std::max(static_cast<std::int64_t>(vocabulary.size()), added.ids.id_limit());
    const TokenId id = added.ids.find(token.content)
                           .value_or(vocabulary.find(token.content).value_or(static_cast<TokenId>(fresh)));
    added.ids.add(token.content, id);
    const bool special = token.special || added.by_id[id].special;
    added.by_id[id] = token;
    added.by_id[id].special = special;
  }
  for (const auto& [id, token] : added.by_id) {
    AlignedText pattern{token.content, {}};
    if (token.normalized) normalize(pattern);
    (token.normalized ? added.normalized : added.raw).add(pattern.bytes, token, id);
  }
  return added;
}

}  // namespace lockstep::tokenization
