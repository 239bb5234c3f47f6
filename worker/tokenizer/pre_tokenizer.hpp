#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/tokenizer/aligned_text.hpp"
#include "worker/tokenizer/json_node.hpp"
#include "worker/tokenizer/splitter.hpp"

namespace lockstep::tokenization {

/// Splits a normalized text into words. No token spans two words.
struct PreTokenizer {
  /// Works on each word of the step before.
  struct Step {
    Rewrite rewrite = nullptr;
    bool rewrites_only_start = false;  ///< of the caller's text, and not a word after an added token
    Splitter split = keep_whole;
  };

  std::vector<Step> steps;
  /// The words are yet to go through spell_bytes(), which one whose tokens are remembered can skip.
  bool byte_level = false;

  PreTokenizer& then(const PreTokenizer& next);
};

PreTokenizer splitting_by(Splitter split);

struct ByteLevelOptions {
  bool add_prefix_space = false;  ///< so that the first word has the same tokens as later ones
  bool split_words = true;        ///< by GPT-2's pattern; otherwise the text is one word
};

PreTokenizer byte_level_pre_tokenizer(const ByteLevelOptions& options);

/// Replaces `spelled` by `word` with one printable character per byte.
void spell_bytes(std::string_view word, std::string& spelled);

/// Spells each byte as one printable character in place, keeping the origins.
void spell_bytes(AlignedText& word);

/// The character that stands for `byte` in a byte-level vocabulary.
char32_t byte_level_character(unsigned char byte);

/// SentencePiece's sign for a blank.
inline constexpr std::string_view metaspace = "\u2581";

/// Which texts get a sign before their first word: `first` leaves out those after an added token.
enum class PrependScheme : std::uint8_t { always, first, never };

struct MetaspaceOptions {
  std::string sign{metaspace};
  PrependScheme prepend = PrependScheme::always;
  bool split_words = true;  ///< before each sign
};

/// From a Metaspace pre-tokenizer or decoder.
MetaspaceOptions read_metaspace_options(const JsonNode& node);

PreTokenizer metaspace_pre_tokenizer(const MetaspaceOptions& options);

/// From the `pre_tokenizer` of tokenizer.json. Null makes the text one word.
PreTokenizer read_pre_tokenizer(const JsonNode& node);

}  // namespace lockstep::tokenization
