#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

namespace lockstep::tokenization {

using TokenId = std::int32_t;
using TokenIds = std::vector<TokenId>;

/// The id of each token. Ids may have gaps.
class Vocabulary {
 public:
  /// A token that comes twice keeps its last id.
  void add(std::string token, TokenId id) {
    longest_token_ = std::max(longest_token_, token.size());
    id_limit_ = std::max(id_limit_, std::int64_t{id} + 1);
    const auto [entry, fresh] = ids_.try_emplace(token, id);
    if (!fresh) tokens_.erase(std::exchange(entry->second, id));
    tokens_.insert_or_assign(id, std::move(token));
  }

  /// Gives a token the next id. One that comes twice is found under its last id, and spelled under both.
  void append(std::string token) {
    const auto id = static_cast<TokenId>(id_limit_++);
    longest_token_ = std::max(longest_token_, token.size());
    if (!ids_.insert_or_assign(token, id).second) ++repeats_;
    tokens_.emplace(id, std::move(token));
  }

  void reserve(std::size_t count) {
    ids_.reserve(count);
    tokens_.reserve(count);
  }

  std::optional<TokenId> find(std::string_view token) const {
    const auto found = ids_.find(token);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  std::optional<std::string_view> token(TokenId id) const {
    const auto found = tokens_.find(id);
    return found == tokens_.end() ? std::nullopt : std::optional<std::string_view>(found->second);
  }

  std::size_t size() const { return ids_.size() + repeats_; }
  /// The largest id plus one.
  std::int64_t id_limit() const { return id_limit_; }
  /// In bytes.
  std::size_t longest_token() const { return longest_token_; }

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  boost::unordered_flat_map<std::string, TokenId, Hash, std::equal_to<>> ids_;
  boost::unordered_flat_map<TokenId, std::string> tokens_;
  std::size_t repeats_ = 0;
  std::int64_t id_limit_ = 0;
  std::size_t longest_token_ = 0;
};

}  // namespace lockstep::tokenization
