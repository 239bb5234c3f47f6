#include "worker/prompts/jinja/lexer.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "common/text.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

constexpr auto none = std::string_view::npos;
constexpr std::string_view digits = "0123456789";
constexpr std::string_view name_letters = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

std::string_view take(std::string_view& rest, std::size_t count) {
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(taken.size());
  return taken;
}

bool skip(std::string_view& rest, std::string_view start) {
  if (!rest.starts_with(start)) return false;
  rest.remove_prefix(start.size());
  return true;
}

/// After a backslash. As in Python, one that starts no escape stays.
void take_escape(std::string_view& rest, std::string& text) {
  constexpr std::string_view written = "nrtbfav\\'\"";
  constexpr std::string_view meant = "\n\r\t\b\f\a\v\\'\"";
  if (rest.empty() || skip(rest, "\n")) return;
  const char letter = rest[0];
  if (const std::size_t at = written.find(letter); at != none) {
    text += meant[at];
    rest.remove_prefix(1);
    return;
  }
  const bool is_octal = letter >= '0' && letter <= '7';
  const std::size_t length = letter == 'x' ? 2 : letter == 'u' ? 4 : letter == 'U' ? 8 : 0;
  if (!is_octal && length == 0 && letter != 'N' && static_cast<unsigned char>(letter) < 0x80) {
    text += '\\';
    return;
  }
  const std::string_view number =
      is_octal ? take(rest, std::min<std::size_t>(3, rest.find_first_not_of("01234567")))
               : take(rest, length + 1).substr(1);
  std::uint32_t code = 0;
  const char* end = std::to_address(number.end());
  const bool is_read =
      std::from_chars(std::to_address(number.begin()), end, code, is_octal ? 8 : 16).ptr == end;
  if (!is_read || number.empty() || number.size() < length || code > 0x10FFFF ||
      (code >= 0xD800 && code <= 0xDFFF))
    throw Fault{"a string has an escape that is not supported"};
  append_utf8(text, code);
}

/// After a dot, as in `pairs.0.1`, it has no fraction.
std::string take_number(std::string_view& rest, bool follows_dot) {
  const auto end_of_digits = [&](std::size_t from) {
    return std::min(rest.size(), rest.find_first_not_of("0123456789_", from));
  };
  const auto is_at = [&](std::size_t at, std::string_view letters) {
    return at < rest.size() && letters.find(rest[at]) != none;
  };
  std::size_t end = end_of_digits(0);
  if (!follows_dot && is_at(end, ".") && is_at(end + 1, digits)) end = end_of_digits(end + 1);
  const std::size_t exponent = end + (is_at(end + 1, "+-") ? 2 : 1);
  if (!follows_dot && is_at(end, "eE") && is_at(exponent, digits)) end = end_of_digits(exponent);
  std::string number(take(rest, end));
  std::erase(number, '_');
  return number;
}

std::string take_string(std::string_view& rest) {
  const std::string_view quote = take(rest, 1);
  std::string text;
  while (!skip(rest, quote)) {
    if (rest.empty()) throw Fault{"a string is not closed"};
    if (skip(rest, "\\")) {
      take_escape(rest, text);
    } else {
      text += take(rest, 1);
    }
  }
  return text;
}

Token take_token(std::string_view& rest, bool follows_dot) {
  if (rest[0] == '"' || rest[0] == '\'') return {Token::Kind::string, take_string(rest)};
  if (digits.find(rest[0]) != none) return {Token::Kind::number, take_number(rest, follows_dot)};
  if (name_letters.find(rest[0]) != none)
    return {Token::Kind::name, std::string(take(rest, rest.find_first_not_of(name_letters)))};
  const bool is_double = is_one_of(rest.substr(0, 2), {"==", "!=", "<=", ">=", "//", "**"});
  return {Token::Kind::sign, std::string(take(rest, is_double ? 2 : 1))};
}

/// Reads through the closing mark, and the white space that this removes.
void take_tag(char opening, std::string_view& rest, std::vector<Token>& tokens) {
  const std::string closing = opening == '{' ? "}}" : std::string{opening, '}'};
  if (opening == '#') {
    const std::size_t end = rest.find(closing);
    if (end == none) throw Fault{"a comment is not closed"};
    rest.remove_prefix(end > 0 && (rest[end - 1] == '-' || rest[end - 1] == '+') ? end - 1 : end);
  } else {
    tokens.push_back({Token::Kind::sign, {'{', opening}});
    for (int open_braces = 0;;) {
      rest = strip(rest, true, false);
      if (rest.empty()) throw Fault{"a tag is not closed"};
      const bool has_sign = rest[0] == '-' || (rest[0] == '+' && opening == '%');
      if (open_braces == 0 && rest.substr(has_sign ? 1 : 0).starts_with(closing)) break;
      open_braces += rest[0] == '{' ? 1 : rest[0] == '}' ? -1 : 0;
      tokens.push_back(
          take_token(rest, tokens.back().kind == Token::Kind::sign && tokens.back().text == "."));
    }
    tokens.push_back({Token::Kind::sign, closing});
  }
  if (skip(rest, "-" + closing)) {
    rest = strip(rest, true, false);
  } else if (!skip(rest, "+" + closing) && skip(rest, closing) && opening != '{') {
    skip(rest, "\n");
  }
}

std::string with_unified_lines(std::string_view source) {
  std::string text;
  while (!source.empty()) text += skip(source, "\r\n") || skip(source, "\r") ? "\n" : take(source, 1);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::size_t find_tag(std::string_view text) {
  std::size_t at = text.find('{');
  while (at != none && text.substr(at + 1, 1).find_first_of("{%#") == none) at = text.find('{', at + 1);
  return at;
}

}  // namespace

std::string_view strip(std::string_view text, bool left, bool right) {
  static constexpr auto spaces = std::to_array<std::string_view>(
      {" ",      "\n",     "\t",     "\r",     "\v",     "\f",     "\x1c",   "\x1d",   "\x1e",   "\x1f",
       "\u0085", "\u00a0", "\u1680", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
       "\u2007", "\u2008", "\u2009", "\u200a", "\u2028", "\u2029", "\u202f", "\u205f", "\u3000"});
  const auto is_visible = [](char byte) { return byte > ' ' && byte <= '~'; };
  for (std::size_t before = none; before != text.size() && !text.empty();) {
    before = text.size();
    left = left && !is_visible(text.front());
    right = right && !is_visible(text.back());
    if (!left && !right) break;
    for (const std::string_view space : spaces) {
      if (left) skip(text, space);
      if (right && text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::vector<Token> tokenize(std::string_view source) {
  const std::string text = with_unified_lines(source);
  std::vector<Token> tokens;
  for (std::string_view rest = text; !rest.empty();) {
    const bool starts_line = rest.size() == text.size() || text[text.size() - rest.size() - 1] == '\n';
    std::string_view data = take(rest, find_tag(rest));
    const char opening = rest.empty() ? '\0' : take(rest, 2)[1];
    if (skip(rest, "-")) {
      data = strip(data, false, true);
    } else if (!skip(rest, "+") && (opening == '%' || opening == '#')) {
      const std::size_t line = data.rfind('\n') + 1;
      if ((line > 0 || starts_line) && strip(data.substr(line)).empty()) data = data.substr(0, line);
    }
    if (!data.empty()) tokens.push_back({Token::Kind::data, std::string(data)});
    if (opening != '\0') take_tag(opening, rest, tokens);
  }
  tokens.push_back({Token::Kind::end, "the end"});
  return tokens;
}

}  // namespace lockstep::jinja
