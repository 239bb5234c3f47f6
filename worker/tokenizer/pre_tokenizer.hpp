#pragma once

#include <functional>
#include <string_view>

#include "worker/tokenizer/json_node.hpp"

namespace lockstep::tokenization {

/// Takes one word, which is not empty and lasts only for the call.
using WordSink = std::function<void(std::string_view word)>;

/// Splits a normalized text, which is not empty, into words. No token spans two words.
using PreTokenizer = std::function<void(std::string_view text, const WordSink& emit)>;

/// Splits at white space, and makes each punctuation mark a word.
PreTokenizer bert_pre_tokenizer();

struct ByteLevelOptions {
  bool add_prefix_space = false;  ///< so that the first word has the same tokens as later ones
  bool split_words = true;        ///< by GPT-2's pattern; otherwise the text is one word
};

/// Spells each word with one printable character per byte.
PreTokenizer byte_level_pre_tokenizer(const ByteLevelOptions& options);

/// The character that stands for `byte` in a byte-level vocabulary.
char32_t byte_level_character(unsigned char byte);

/// From the `pre_tokenizer` of tokenizer.json. Null makes the text one word.
PreTokenizer read_pre_tokenizer(const JsonNode& node);

}  // namespace lockstep::tokenization
