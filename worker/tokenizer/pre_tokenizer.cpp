#include "worker/tokenizer/pre_tokenizer.hpp"

#include <array>
#include <memory>
#include <string>
#include <utility>

#include "worker/tokenizer/regex.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

/// GPT-2's pattern. White space is spelled out because PCRE2's `\s` also matches U+180E.
constexpr std::string_view word_pattern =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\t-\r\x85\p{Z}\p{L}\p{N}]+)"
    R"(|[\t-\r\x85\p{Z}]+(?![^\t-\r\x85\p{Z}])|[\t-\r\x85\p{Z}]+)";

/// Printable Latin-1 stands for itself; the other bytes take the characters from U+0100 on.
constexpr std::array<char32_t, 256> byte_characters = [] {
  std::array<char32_t, 256> characters{};
  char32_t spare = 0x100;
  for (char32_t byte = 0; byte < characters.size(); ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    characters[byte] = printable ? byte : spare++;
  }
  return characters;
}();

void keep_whole(std::string_view text, const WordSink& emit) { emit(text); }

void split_like_bert(std::string_view text, const WordSink& emit) {
  std::size_t word_start = 0;
  for (std::size_t position = 0; position < text.size();) {
    const std::size_t start = position;
    const char32_t character = next_character(text, position);
    const bool space = is_white_space(character);
    if (!space && !is_punctuation(character)) continue;
    if (word_start < start) emit(text.substr(word_start, start - word_start));
    if (!space) emit(text.substr(start, position - start));
    word_start = position;
  }
  if (word_start < text.size()) emit(text.substr(word_start));
}

PreTokenizer read_sequence(const JsonNode& node) {
  node.allow_only({"type", "pretokenizers"});
  PreTokenizer chain = keep_whole;
  for (const JsonNode& item : node["pretokenizers"].items()) {
    chain = [before = std::move(chain), step = read_pre_tokenizer(item)](std::string_view text,
                                                                         const WordSink& emit) {
      before(text, [&](std::string_view word) { step(word, emit); });
    };
  }
  return chain;
}

}  // namespace

PreTokenizer bert_pre_tokenizer() { return split_like_bert; }

PreTokenizer byte_level_pre_tokenizer(const ByteLevelOptions& options) {
  return [options, words = std::make_shared<const Regex>(word_pattern)](std::string_view text,
                                                                        const WordSink& emit) {
    std::string prefixed;
    if (options.add_prefix_space && !text.starts_with(' ')) {
      prefixed = ' ' + std::string(text);
      text = prefixed;
    }
    std::string spelled;
    const auto spell = [&](std::string_view word) {
      spelled.clear();
      for (const char byte : word) append_utf8(spelled, byte_characters[static_cast<unsigned char>(byte)]);
      emit(spelled);
    };
    if (options.split_words) {
      words->for_each_match(text, spell);
    } else {
      spell(text);
    }
  };
}

char32_t byte_level_character(unsigned char byte) { return byte_characters[byte]; }

PreTokenizer read_pre_tokenizer(const JsonNode& node) {
  if (node.is_null()) return keep_whole;
  const std::string type = node["type"].string();
  if (type == "BertPreTokenizer") {
    node.allow_only({"type"});
    return bert_pre_tokenizer();
  }
  if (type == "ByteLevel") {
    node.allow_only({"type", "add_prefix_space", "trim_offsets", "use_regex"});
    return byte_level_pre_tokenizer({.add_prefix_space = node["add_prefix_space"].boolean_or(true),
                                     .split_words = node["use_regex"].boolean_or(true)});
  }
  if (type == "Sequence") return read_sequence(node);
  node["type"].refuse("BertPreTokenizer, ByteLevel, Sequence");
}

}  // namespace lockstep::tokenization
