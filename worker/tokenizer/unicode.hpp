#pragma once

#include <cstddef>
#include <string>
#include <string_view>

/// Unicode as the `tokenizers` package sees it. Some of its tables date from Unicode 8 and 9; models were
/// trained with those, so unicode_tables.hpp holds them and utf8proc supplies only what has not changed.
namespace lockstep::tokenization {

inline constexpr char32_t replacement_character = 0xFFFD;

bool is_ascii(std::string_view text);
bool is_valid_utf8(std::string_view text);
inline bool is_continuation_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// The character at `position`, which moves past it. A byte that is not UTF-8 reads as U+FFFD.
char32_t next_character(std::string_view text, std::size_t& position);
/// The character that ends at `position`, which moves to its start.
char32_t previous_character(std::string_view text, std::size_t& position);

void append_utf8(std::string& text, char32_t character);
std::u32string to_utf32(std::string_view text);
std::string to_utf8(std::u32string_view text);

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

std::string_view without_trailing_space(std::string_view text);

/// Lowers each character without regard to its neighbours: a final sigma becomes a plain one.
std::u32string to_lower_case(std::u32string_view text);

enum class NormalForm { nfc, nfd, nfkc, nfkd };
std::u32string to_normal_form(std::u32string_view text, NormalForm form);

}  // namespace lockstep::tokenization
