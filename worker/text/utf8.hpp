#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep::table {

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// The number of ASCII bytes that `text` starts with.
std::size_t ascii_length(std::string_view text);

/// The length of the character that a text starts with; 0 if that is not valid UTF-8.
std::size_t character_length(std::string_view text);

/// Where the character starts that has the byte at `at`.
std::size_t character_start(std::string_view text, std::size_t at);

/// The number of bytes of valid UTF-8 that `text` starts with.
std::size_t valid_length(std::string_view text);

/// With U+FFFD for each byte that is not valid.
std::string with_bad_bytes_replaced(std::string_view text);

/// A text's start, fit for a message of one line.
std::string excerpt(std::string_view text, std::size_t most_bytes = 40);

/// In lower case, in any script, and in one of the forms that look alike.
std::string fold_case(std::string_view text);

void append_utf8(std::string& text, std::int32_t code_point);

/// Without the white space around it, be it ASCII, a no-break space or another invisible one.
std::string_view trim_blanks(std::string_view text);

inline bool is_blank(std::string_view text) { return trim_blanks(text).empty(); }

}  // namespace lockstep::table
