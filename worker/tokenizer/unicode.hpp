#pragma once

#include <string>
#include <string_view>

#include "worker/text/utf8.hpp"

/// Unicode as the `tokenizers` package sees it. Some of its tables date from Unicode 8 and 9; models were
/// trained with those, so unicode_tables.hpp holds them and utf8proc supplies only what has not changed.
namespace lockstep::tokenization {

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
