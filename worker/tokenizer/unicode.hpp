#pragma once

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>

#include "worker/text/utf8.hpp"

/// Unicode as the `tokenizers` package sees it. Some of its tables date from Unicode 8 and 9; models were
/// trained with those, so unicode_tables.hpp holds them and utf8proc supplies only what has not changed.
namespace lockstep::tokenization {

inline constexpr char32_t basic_plane_size = 0x10000;

/// The length of the character that starts with this byte, in valid UTF-8.
inline std::size_t utf8_length(char first) {
  return std::max(1, std::countl_one(static_cast<unsigned char>(first)));
}

/// next_character() without its checks, for a text that is known to be valid UTF-8.
inline char32_t next_valid_character(std::string_view text, std::size_t& position) {
  const auto byte = [&] { return char32_t{static_cast<unsigned char>(text[position++])}; };
  char32_t character = byte();
  if (character < 0x80) return character;
  const std::size_t length = utf8_length(static_cast<char>(character));
  character &= 0x7FU >> length;
  for (std::size_t i = 1; i < length; ++i) character = character << 6U | (byte() & 0x3FU);
  return character;
}

/// In bytes: the extended grapheme cluster that starts `text`, which is valid UTF-8 and not empty. Of one
/// that is longer than `enough`, any length above that.
std::size_t grapheme_length(std::string_view text, std::size_t enough = std::string_view::npos);

bool is_white_space(char32_t character);
/// Control, format and private-use characters, but for tab, line feed and carriage return.
bool is_control(char32_t character);
/// Unicode's punctuation, and all ASCII symbols.
bool is_punctuation(char32_t character);
bool is_nonspacing_mark(char32_t character);
bool is_mark(char32_t character);
/// The CJK blocks whose characters BERT treats as words.
bool is_ideograph(char32_t character);
/// What `\w` matches: letters, marks, digits and connectors.
bool is_word_character(char32_t character);

std::string_view without_leading_space(std::string_view text);
std::string_view without_trailing_space(std::string_view text);

/// Lowers each character without regard to its neighbours: a final sigma becomes a plain one.
std::u32string to_lower_case(std::u32string_view text);

enum class NormalForm { nfc, nfd, nfkc, nfkd };
std::u32string to_normal_form(std::u32string_view text, NormalForm form);

}  // namespace lockstep::tokenization
