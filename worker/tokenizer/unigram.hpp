#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

#include "worker/tokenizer/model.hpp"

namespace lockstep::tokenization {

/// SentencePiece's unigram model: cuts a word into the tokens whose scores have the highest sum. A run of
/// characters that no token covers is one unknown token, or with byte fallback its bytes. A word that needs
/// an unknown token which the model lacks is an InputError.
class Unigram final : public Model {
 public:
  explicit Unigram(ModelSpec spec);

  void encode(std::string_view word, TokenIds& ids) const override;
  std::vector<std::size_t> locate(std::string_view word, std::span<const TokenId> ids) const override;
  const Vocabulary& vocabulary() const override { return vocabulary_; }

 private:
  static constexpr TokenId no_token = -1;

  /// A node of the vocabulary's trie, whose edges are whole characters.
  struct Node {
    std::uint32_t number = 0;  ///< in `edges_`; 0 if no token goes on from here
    TokenId token = no_token;
  };

  /// The best way to cut a word up to some character.
  struct Path {
    double score = 0;
    std::size_t length = 0;  ///< of its last token, in characters; 0 until there is a way
    TokenId token = no_token;
  };

  void add_to_trie(std::string_view token, TokenId id, std::uint32_t& nodes);
  Node first_node(char32_t character) const;
  Node next_node(std::uint32_t number, char32_t character) const;
  /// Viterbi's search. `paths[i]` becomes the best for the first i characters.
  void find_paths(std::span<const char32_t> characters, std::span<Path> paths) const;
  /// Calls `take(id, offset)` for each token of `word`, from the last to the first.
  template <typename Take>
  void for_each_token_backwards(std::string_view word, const Take& take) const;
  template <typename Take>
  void take_unknown_backwards(std::string_view run, std::size_t offset, const Take& take) const;

  std::string source_;
  Vocabulary vocabulary_;
  std::vector<double> scores_;  ///< by id
  TokenId unknown_;
  double unknown_score_;
  ByteIds byte_ids_;
  std::vector<Node> first_nodes_;  ///< the root's children in the Basic Multilingual Plane, by character
  boost::unordered_flat_map<std::uint64_t, Node> edges_;  ///< all other nodes, by parent and character
};

}  // namespace lockstep::tokenization
