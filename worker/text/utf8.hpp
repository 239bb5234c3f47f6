#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
inline constexpr char32_t replacement_character = 0xFFFD;

inline bool is_continuation_byte(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

/// The number of ASCII bytes that `text` starts with.
std::size_t ascii_length(std::string_view text);
inline bool is_ascii(std::string_view text) { return ascii_length(text) == text.size(); }

/// The length of the character that a text starts with; 0 if that is not valid UTF-8.
std::size_t character_length(std::string_view text);

/// Where the character starts that has the byte at `at`.
std::size_t character_start(std::string_view text, std::size_t at);

/// The number of bytes of valid UTF-8 that `text` starts with.
std::size_t valid_length(std::string_view text);
inline bool is_valid_utf8(std::string_view text) { return valid_length(text) == text.size(); }

/// The character at `position`, which moves past it. A byte that is not UTF-8 reads as U+FFFD.
char32_t next_character(std::string_view text, std::size_t& position);
/// The character that ends at `position`, which moves to its start.
char32_t previous_character(std::string_view text, std::size_t& position);

void append_utf8(std::string& text, char32_t character);
std::u32string to_utf32(std::string_view text);
std::string to_utf8(std::u32string_view text);

/// With U+FFFD for each byte that is not valid.
std::string with_bad_bytes_replaced(std::string_view text);

/// A text's start, fit for a message of one line.
std::string excerpt(std::string_view text, std::size_t most_bytes = 40);

/// In lower case, in any script, and in one of the forms that look alike.
std::string fold_case(std::string_view text);

/// Without the white space around it, be it ASCII, a no-break space or another invisible one.
std::string_view trim_blanks(std::string_view text);

inline bool is_blank(std::string_view text) { return trim_blanks(text).empty(); }

}  // namespace lockstep
