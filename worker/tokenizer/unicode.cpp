#include "worker/tokenizer/unicode.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

#include <utf8proc.h>

#include "worker/tokenizer/unicode_tables.hpp"

namespace lockstep::tokenization {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

/// A table's characters in the Basic Multilingual Plane, one bit each.
template <const auto& Bounds>
constexpr auto basic_plane_bits = [] {
  std::array<std::uint64_t, basic_plane_size / 64> words{};
  // Each bound flips all bits from its own on.
  for (const char32_t bound : Bounds) {
    if (bound < basic_plane_size) words[bound / 64] ^= ~std::uint64_t{0} << bound % 64;
  }
  for (std::size_t i = 1; i < words.size(); ++i) {
    if (words[i - 1] >> 63U != 0) words[i] = ~words[i];
  }
  return words;
}();

template <const auto& Bounds>
bool contains(char32_t character) {
  if (character < basic_plane_size)
    return (basic_plane_bits<Bounds>[character / 64] >> character % 64 & 1U) != 0;
  return (std::ranges::upper_bound(Bounds, character) - Bounds.begin()) % 2 == 1;
}

bool is_normalizable(utf8proc_int32_t character) { return contains<tables::normalizable>(character); }

int combining_class(utf8proc_int32_t character) {
  return is_normalizable(character) ? utf8proc_get_property(character)->combining_class : 0;
}

/// A mark that is newer than the tables of `tokenizers` is no part of a cluster there, like U+FFFD.
utf8proc_int32_t as_clustered(char32_t character) {
  const auto point = static_cast<utf8proc_int32_t>(character);
  if (contains<tables::word>(character)) return point;
  const utf8proc_category_t category = utf8proc_category(point);
  const bool is_new_mark = category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
  return is_new_mark ? utf8proc_int32_t{replacement_character} : point;
}

CodePoints decompose(std::u32string_view text, bool compatibility) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  CodePoints result;
  result.reserve(text.size());
  std::array<utf8proc_int32_t, 18> parts{};  // U+FDFA has the longest decomposition
  for (const char32_t character : text) {
    const auto point = static_cast<utf8proc_int32_t>(character);
    if (character < 0x80 || !is_normalizable(point)) {
      result.push_back(point);
    } else {
      const auto count = utf8proc_decompose_char(point, parts.data(), std::ssize(parts), options, nullptr);
      result.insert(result.end(), parts.begin(), parts.begin() + count);
    }
  }
  return result;
}

// utf8proc's own ordering takes quadratic time on a long run of marks.
void order_marks(CodePoints& text) {
  const auto is_starter = [](utf8proc_int32_t character) { return combining_class(character) == 0; };
  for (auto begin = text.begin(); begin != text.end();) {
    begin = std::find_if_not(begin, text.end(), is_starter);
    const auto end = std::find_if(begin, text.end(), is_starter);
    if (end - begin > 1) std::ranges::stable_sort(begin, end, {}, combining_class);
    begin = end;
  }
}

std::u32string compose(CodePoints text) {
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  std::u32string result;
  result.reserve(text.size());
  for (auto begin = text.begin(); begin != text.end();) {
    const auto end = std::find_if_not(begin, text.end(), is_normalizable);
    result.append(begin, begin + utf8proc_normalize_utf32(&*begin, end - begin, options));
    begin = std::find_if(end, text.end(), is_normalizable);
    result.append(end, begin);
  }
  return result;
}

}  // namespace

std::size_t grapheme_length(std::string_view text, std::size_t enough) {
  std::size_t end = 0;
  utf8proc_int32_t state = 0;
  auto last = as_clustered(next_valid_character(text, end));
  for (std::size_t next = end; end < text.size() && end <= enough; end = next) {
    const auto character = as_clustered(next_valid_character(text, next));
    if (utf8proc_grapheme_break_stateful(std::exchange(last, character), character, &state)) break;
  }
  return end;
}

bool is_white_space(char32_t character) { return contains<tables::white_space>(character); }

bool is_control(char32_t character) { return contains<tables::control>(character); }

bool is_punctuation(char32_t character) { return contains<tables::punctuation>(character); }

bool is_nonspacing_mark(char32_t character) { return contains<tables::nonspacing_mark>(character); }

bool is_mark(char32_t character) { return contains<tables::mark>(character); }

bool is_ideograph(char32_t character) { return contains<tables::ideograph>(character); }

bool is_word_character(char32_t character) { return contains<tables::word>(character); }

std::string_view without_leading_space(std::string_view text) {
  for (std::size_t end = 0; !text.empty() && is_white_space(next_character(text, end)); end = 0) {
    text.remove_prefix(end);
  }
  return text;
}

std::string_view without_trailing_space(std::string_view text) {
  for (std::size_t end = text.size(); end > 0 && is_white_space(previous_character(text, end));) {
    text = text.substr(0, end);
  }
  return text;
}

std::u32string to_lower_case(std::u32string_view text) {
  constexpr char32_t dotted_capital_i = 0x130;  // the only letter that lowers to two
  std::u32string result;
  result.reserve(text.size());
  for (const char32_t character : text) {
    if (character == dotted_capital_i) {
      result += U"i\u0307";
    } else if (contains<tables::upper_case>(character)) {
      result += static_cast<char32_t>(utf8proc_tolower(static_cast<utf8proc_int32_t>(character)));
    } else {
      result += character;
    }
  }
  return result;
}

std::u32string to_normal_form(std::u32string_view text, NormalForm form) {
  CodePoints decomposed = decompose(text, form == NormalForm::nfkc || form == NormalForm::nfkd);
  order_marks(decomposed);
  if (form == NormalForm::nfc || form == NormalForm::nfkc) return compose(std::move(decomposed));
  return {decomposed.begin(), decomposed.end()};
}

}  // namespace lockstep::tokenization
