#include "worker/tokenizer/splitter.hpp"

#include <utility>

#include "worker/tokenizer/ascii.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {
namespace {

/// GPT-2's pattern, which matches at the start of any text.
constexpr std::string_view word_pattern =
    R"(\A(?:'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+))";

/// The length of word_pattern's match at the start of `text`, or 0 if that is for the pattern to say.
std::size_t plain_word_length(std::string_view text) {
  if (text.front() == '\'') {
    for (const std::string_view contraction : {"'s", "'t", "'m", "'d", "'re", "'ve", "'ll"}) {
      if (text.starts_with(contraction)) return contraction.size();
    }
  }
  const bool after_blank = text.size() > 1 && text[0] == ' ' && kind_of(text[1]) != ByteKind::space;
  std::size_t end = after_blank ? 1 : 0;
  const ByteKind kind = kind_of(text[end]);
  if (kind >= ByteKind::control) return 0;
  while (end < text.size() && kind_of(text[end]) == kind) ++end;
  if (end == text.size()) return end;
  if (kind_of(text[end]) >= ByteKind::control) return 0;
  return kind == ByteKind::space && end > 1 ? end - 1 : end;
}

/// Whether two neighbouring parts of a text, each a delimiter or not, belong to one word.
bool joins(Delimiter delimiter, bool left, bool right) {
  if (delimiter == Delimiter::merged_with_previous) return !left && right;
  if (delimiter == Delimiter::merged_with_next) return left && !right;
  return delimiter == Delimiter::contiguous && left == right;
}

}  // namespace

void keep_whole(std::string_view text, const WordSink& emit) { emit(text); }

void split_like_bert(std::string_view text, const WordSink& emit) {
  std::size_t word_start = 0;
  for (std::size_t position = 0; position < text.size();) {
    const std::size_t start = position;
    const ByteKind kind = kind_of(text[position++]);
    if (kind == ByteKind::letter) continue;
    bool space = kind == ByteKind::space;
    bool punctuation = kind == ByteKind::punctuation;
    if (kind == ByteKind::beyond_ascii) {
      std::size_t end = start;
      const char32_t character = next_character(text, end);
      position = end;
      space = is_white_space(character);
      punctuation = !space && is_punctuation(character);
    }
    if (!space && !punctuation) continue;
    if (word_start < start && !emit(text.substr(word_start, start - word_start))) return;
    if (punctuation && !emit(text.substr(start, position - start))) return;
    word_start = position;
  }
  if (word_start < text.size()) emit(text.substr(word_start));
}

void split_at_white_space(std::string_view text, const WordSink& emit) {
  std::size_t word_start = 0;
  for (std::size_t position = 0; position < text.size();) {
    const std::size_t start = position;
    if (!is_white_space(next_valid_character(text, position))) continue;
    if (word_start < start && !emit(text.substr(word_start, start - word_start))) return;
    word_start = position;
  }
  if (word_start < text.size()) emit(text.substr(word_start));
}

Splitter split_before(std::string sign) {
  return [sign = std::move(sign)](std::string_view text, const WordSink& emit) {
    while (!text.empty()) {
      const std::string_view word = text.substr(0, text.find(sign, 1));
      if (!emit(word)) return;
      text.remove_prefix(word.size());
    }
  };
}

Splitter gpt2_splitter() {
  return [words = regex_pattern(word_pattern)](std::string_view text, const WordSink& emit) {
    while (!text.empty()) {
      std::size_t length = plain_word_length(text);
      if (length == 0) length = words(text, 0).value().end;
      if (!emit(text.substr(0, length))) return;
      text.remove_prefix(length);
    }
  };
}

Splitter split_at(Pattern pattern, Delimiter delimiter, bool invert) {
  return [pattern = std::move(pattern), delimiter, invert](std::string_view text, const WordSink& emit) {
    std::size_t start = 0;
    std::size_t end = 0;
    bool ends_in_delimiter = false;
    const auto finish_word = [&] {
      const std::string_view word = text.substr(start, end - start);
      start = end;
      return word.empty() || (delimiter == Delimiter::removed && ends_in_delimiter) || emit(word);
    };
    const auto take_until = [&](std::size_t part_end, bool is_delimiter) {
      if (part_end == end) return true;
      if (!joins(delimiter, ends_in_delimiter, is_delimiter) && !finish_word()) return false;
      end = part_end;
      ends_in_delimiter = is_delimiter;
      return true;
    };
    while (end < text.size()) {
      const Match match = pattern(text, end).value_or(Match{text.size(), text.size()});
      if (!take_until(match.start, invert) || !take_until(match.end, !invert)) return;
    }
    finish_word();
  };
}

}  // namespace lockstep::tokenization
