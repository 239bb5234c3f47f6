#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "worker/tokenizer/json_node.hpp"
#include "worker/tokenizer/vocabulary.hpp"

namespace lockstep::tokenization {

/// Cuts a word into the tokens of a vocabulary. Threads may share one.
class Model {
 public:
  virtual ~Model() = default;
  /// Appends the tokens of `word` to `ids`.
  virtual void encode(std::string_view word, TokenIds& ids) const = 0;
  /// The offset in `word` at which each of `ids` begins, which are what encode() made of it.
  virtual std::vector<std::size_t> locate(std::string_view word, std::span<const TokenId> ids) const = 0;
  virtual const Vocabulary& vocabulary() const = 0;
};

enum class ModelKind { wordpiece, bpe, unigram };

/// Two tokens that BPE joins into one.
using Merge = std::pair<std::string, std::string>;

struct ModelOptions {
  std::optional<std::string> unknown_token;  ///< without one, BPE drops unknown characters
  std::optional<TokenId> unknown_index;      ///< Unigram names its unknown token by the id
  std::string continuation_prefix = "##";    ///< WordPiece: marks the tokens inside a word
  std::size_t max_word_length = 100;         ///< WordPiece: a word of more characters is unknown
  bool fuse_unknown = false;                 ///< BPE: a run of unknown characters is one token
  bool byte_fallback = false;                ///< an unknown character is its bytes, such as <0xC3>
  bool ignore_merges = false;                ///< BPE: a word in the vocabulary is always one token
};

/// A model as its files describe it.
struct ModelSpec {
  ModelKind kind = ModelKind::wordpiece;
  std::string source;  ///< the files, for messages
  Vocabulary vocabulary;
  std::vector<Merge> merges;   ///< the first to be applied first
  std::vector<double> scores;  ///< Unigram: by id
  ModelOptions options;
};

/// From the `model` of tokenizer.json.
ModelSpec read_model(const JsonNode& node, std::string source);

/// From an object of tokens and their ids.
Vocabulary read_vocabulary(const JsonNode& node);

/// Reads "left right"; nothing unless the text has exactly one blank.
std::optional<Merge> parse_merge(std::string_view text);

/// The id of the unknown token, if the model names one. One that the vocabulary lacks is an error.
std::optional<TokenId> unknown_id(const ModelSpec& spec);

/// The ids of byte fallback's tokens, <0x00> to <0xFF>.
using ByteIds = std::array<std::optional<TokenId>, 256>;
ByteIds find_byte_ids(const Vocabulary& vocabulary);

/// The byte of a token such as <0xC3>.
std::optional<char> byte_of(std::string_view token);

std::unique_ptr<const Model> make_model(ModelSpec spec);

}  // namespace lockstep::tokenization
