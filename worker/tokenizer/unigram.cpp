#include "worker/tokenizer/unigram.hpp"

#include <algorithm>
#include <memory_resource>
#include <utility>

#include "common/errors.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

/// How far an unknown character scores below the rarest token.
constexpr double unknown_penalty = 10;

std::uint64_t trie_key(std::uint32_t node, char32_t character) {
  return std::uint64_t{node} << 32U | character;
}

}  // namespace

Unigram::Unigram(ModelSpec spec)
    : source_(std::move(spec.source)),
      vocabulary_(std::move(spec.vocabulary)),
      scores_(std::move(spec.scores)),
      unknown_(spec.options.unknown_index.value_or(no_token)),
      unknown_score_(std::ranges::min(scores_) - unknown_penalty),
      byte_ids_(spec.options.byte_fallback ? find_byte_ids(vocabulary_) : ByteIds()),
      first_nodes_(basic_plane_size) {
  edges_.reserve(scores_.size() * 2);
  std::uint32_t nodes = 0;
  for (TokenId id = 0; id < std::ssize(scores_); ++id) add_to_trie(vocabulary_.token(id).value(), id, nodes);
}

void Unigram::add_to_trie(std::string_view token, TokenId id, std::uint32_t& nodes) {
  std::uint32_t parent = 0;
  for (std::size_t position = 0; position < token.size();) {
    const char32_t character = next_valid_character(token, position);
    Node& node = parent == 0 && character < basic_plane_size ? first_nodes_[character]
                                                             : edges_[trie_key(parent, character)];
    if (position == token.size()) {
      node.token = id;
    } else if (node.number == 0) {
      node.number = ++nodes;
    }
    parent = node.number;
  }
}

inline Unigram::Node Unigram::first_node(char32_t character) const {
  return character < basic_plane_size ? first_nodes_[character] : next_node(0, character);
}

inline Unigram::Node Unigram::next_node(std::uint32_t number, char32_t character) const {
  const auto edge = edges_.find(trie_key(number, character));
  return edge == edges_.end() ? Node() : edge->second;
}

void Unigram::find_paths(std::span<const char32_t> characters, std::span<Path> paths) const {
  for (std::size_t start = 0; start < characters.size(); ++start) {
    // Of equal sums the first stays, which has the longest last token.
    const auto offer = [&, before = paths[start].score](std::size_t end, TokenId token, double score) {
      if (paths[end].length == 0 || before + score > paths[end].score)
        paths[end] = {before + score, end - start, token};
    };
    Node node = first_node(characters[start]);
    if (node.token == no_token) offer(start + 1, unknown_, unknown_score_);
    for (std::size_t end = start + 1;; ++end) {
      if (node.token != no_token) offer(end, node.token, scores_[node.token]);
      if (node.number == 0 || end == characters.size()) break;
      node = next_node(node.number, characters[end]);
    }
  }
}

template <typename Take>
void Unigram::take_unknown_backwards(std::string_view run, std::size_t offset, const Take& take) const {
  if (const auto id = vocabulary_.find(run)) return take(*id, offset);
  const auto byte_id = [&](char byte) { return byte_ids_[static_cast<unsigned char>(byte)]; };
  if (std::ranges::all_of(run, [&](char byte) { return byte_id(byte).has_value(); })) {
    for (std::size_t i = run.size(); i-- > 0;) take(byte_id(run[i]).value(), offset + i);
    return;
  }
  if (unknown_ == no_token)
    throw InputError("{}: no token covers '{}', and 'model.unk_id' is not set", source_, excerpt(run));
  take(unknown_, offset);
}

template <typename Take>
void Unigram::for_each_token_backwards(std::string_view word, const Take& take) const {
  // Words of up to a few hundred bytes take no memory from the heap.
  std::array<std::byte, 16384> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init)
  std::pmr::monotonic_buffer_resource memory(buffer.data(), buffer.size());
  const std::size_t count = word.size() - std::ranges::count_if(word, is_continuation_byte);
  std::pmr::vector<char32_t> characters(count, &memory);
  std::pmr::vector<std::size_t> offsets(count + 1, &memory);
  for (std::size_t i = 0, position = 0; i < count; offsets[++i] = position)
    characters[i] = next_valid_character(word, position);
  std::pmr::vector<Path> paths(count + 1, &memory);
  find_paths(characters, paths);

  for (std::size_t end = count, start = 0; end > 0; end = start) {
    start = end - paths[end].length;
    if (paths[end].token != unknown_) {
      take(paths[end].token, offsets[start]);
      continue;
    }
    while (start > 0 && paths[start].token == unknown_) start -= paths[start].length;
    take_unknown_backwards(word.substr(offsets[start], offsets[end] - offsets[start]), offsets[start], take);
  }
}

void Unigram::encode(std::string_view word, TokenIds& ids) const {
  const std::ptrdiff_t start = std::ssize(ids);
  for_each_token_backwards(word, [&](TokenId id, std::size_t) { ids.push_back(id); });
  std::reverse(ids.begin() + start, ids.end());
}

std::vector<std::size_t> Unigram::locate(std::string_view word, std::span<const TokenId> /*ids*/) const {
  std::vector<std::size_t> starts;
  for_each_token_backwards(word, [&](TokenId, std::size_t offset) { starts.push_back(offset); });
  std::ranges::reverse(starts);
  return starts;
}

}  // namespace lockstep::tokenization
