#include "worker/prompts/jinja/methods.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "common/text.hpp"
#include "worker/prompts/jinja/printing.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

/// Letters whose other case is several, or depends on their neighbours.
bool has_special_case(char32_t c, bool to_upper) {
  if (!to_upper) return c == 0x130 || c == 0x3A3;
  return c == 0xDF || c == 0x149 || (c >= 0x1C4 && c <= 0x1CC) || (c >= 0x1F0 && c <= 0x1F3) || c == 0x390 ||
         c == 0x3B0 || c == 0x587 || (c >= 0x10D0 && c <= 0x10FF) || (c >= 0x1E96 && c <= 0x1E9A) ||
         (c >= 0x1F50 && c <= 0x1FFF) || (c >= 0xFB00 && c <= 0xFB17);
}

/// `upper`, `lower`, `capitalize` or `title`.
Value recased(Heap& heap, std::string_view text, std::string_view name) {
  heap.step(text.size());
  std::string made;
  bool follows_letter = false;
  for (const char32_t character : to_utf32(text)) {
    const bool to_upper =
        name == "upper" || (name == "capitalize" && made.empty()) || (name == "title" && !follows_letter);
    if (has_special_case(character, to_upper))
      throw Fault{"changing the case of `" + to_utf8({&character, 1}) + "` is not supported"};
    const auto code = static_cast<utf8proc_int32_t>(character);
    append_utf8(made, static_cast<char32_t>(to_upper ? utf8proc_toupper(code) : utf8proc_tolower(code)));
    follows_letter =
        utf8proc_category(code) >= UTF8PROC_CATEGORY_LU && utf8proc_category(code) <= UTF8PROC_CATEGORY_LT;
  }
  return heap.text(std::move(made));
}

std::string_view stripped(Heap& heap, std::string_view text, const Value& letters, bool left, bool right) {
  if (letters.is(Type::none)) {
    const std::string_view kept = strip(text, left, right);
    heap.step(4 * (text.size() - kept.size()));
    return kept;
  }
  const auto is_listed = [&](std::string_view letter) {
    return find_text(heap, text_in(letters, "strip"), letter) != nowhere;
  };
  while (left && !text.empty() && is_listed(characters(text, 0, 1)))
    text.remove_prefix(characters(text, 0, 1).size());
  while (right && !text.empty() && is_listed(text.substr(character_start(text, text.size() - 1))))
    text = text.substr(0, character_start(text, text.size() - 1));
  return text;
}

/// A negative `most` is no limit on the cuts.
Values split_at(Heap& heap, std::string_view text, std::string_view separator, std::int64_t most,
                bool from_right) {
  if (separator.empty()) unsupported("an empty separator");
  Values parts;
  while (most < 0 || std::ssize(parts) < most) {
    const std::size_t at = from_right ? text.rfind(separator) : find_text(heap, text, separator);
    if (from_right) heap.step((text.size() - (at == nowhere ? 0 : at)) * (1 + separator.size() / 16));
    if (at == nowhere) break;
    const std::string_view before = text.substr(0, at);
    const std::string_view after = text.substr(at + separator.size());
    heap.append(parts, Value::view_of(from_right ? after : before));
    text = from_right ? before : after;
  }
  parts.push_back(Value::view_of(text));
  if (from_right) std::ranges::reverse(parts);
  return parts;
}

Values split_words(Heap& heap, std::string_view text, std::int64_t most) {
  heap.step(4 * text.size());
  Values words;
  for (text = strip(text, true, false); !text.empty();) {
    std::size_t end = std::ssize(words) == most ? text.size() : 0;
    while (end < text.size() && !strip(characters(text.substr(end), 0, 1)).empty()) next_character(text, end);
    heap.append(words, Value::view_of(text.substr(0, end)));
    text = strip(text.substr(end), true, false);
  }
  return words;
}

Values split_lines(Heap& heap, std::string_view text, bool keeps_ends) {
  constexpr std::u32string_view ends = U"\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029";
  heap.step(text.size());
  Values lines;
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = at;
    if (text.substr(at).starts_with("\r\n")) ++at;
    if (ends.find(next_character(text, at)) == nowhere) continue;
    heap.append(lines, Value::view_of(text.substr(start, (keeps_ends ? at : end) - start)));
    start = at;
  }
  if (start < text.size()) lines.push_back(Value::view_of(text.substr(start)));
  return lines;
}

/// The methods that cut a text at another.
Value cut(Heap& heap, std::string_view text, std::string_view name, const Arguments& arguments) {
  if (name == "replace") {
    const Values given = arguments.bind(name, {{"", {}}, {"", {}}, {"count", Value::integer(-1)}});
    return join_values(heap, split_at(heap, text, text_in(given[0], name), whole_in(given[2], name), false),
                       text_in(given[1], name));
  }
  const bool from_right = name.starts_with('r');
  if (name.ends_with("split")) {
    const Values given = arguments.bind(name, {{"sep", Value::none()}, {"maxsplit", Value::integer(-1)}});
    const std::int64_t most = whole_in(given[1], name);
    return heap.make(Type::list, given[0].is(Type::none) && (!from_right || most < 0)
                                     ? split_words(heap, text, most)
                                     : split_at(heap, text, text_in(given[0], name), most, from_right));
  }
  const Value part = arguments.bind(name, {{"", {}}})[0];
  const Values parts = split_at(heap, text, text_in(part, name), name == "count" ? -1 : 1, from_right);
  if (name == "count") return Value::integer(std::ssize(parts) - 1);
  if (name.ends_with("partition")) {
    const Value empty = Value::view_of("");
    if (parts.size() == 2) return heap.make(Type::tuple, {parts[0], part, parts[1]});
    return heap.make(Type::tuple, {from_right ? empty : parts[0], empty, from_right ? parts[0] : empty});
  }
  if (parts.size() == 1 && name.ends_with("index")) throw Fault{"`index` finds nothing"};
  return Value::integer(parts.size() == 1 ? -1 : length_of(heap, parts[0]));
}

Value classify(Heap& heap, std::string_view text, std::string_view name) {
  heap.step(4 * text.size());
  if (name == "isspace") return Value::flag(!text.empty() && strip(text).empty());
  if (name == "isascii") return Value::flag(is_ascii(text));
  if (!is_ascii(text)) throw Fault{"`" + std::string(name) + "` is supported only for ASCII"};
  const auto count = [&](char low, char high) {
    return std::ranges::count_if(text, [&](char c) { return c >= low && c <= high; });
  };
  if (name == "islower") return Value::flag(count('a', 'z') > 0 && count('A', 'Z') == 0);
  if (name == "isupper") return Value::flag(count('A', 'Z') > 0 && count('a', 'z') == 0);
  const auto letters = name == "isdigit" ? 0 : count('a', 'z') + count('A', 'Z');
  return Value::flag(!text.empty() &&
                     letters + (name == "isalpha" ? 0 : count('0', '9')) == std::ssize(text));
}

Value text_method(Heap& heap, std::string_view text, std::string_view name, const Arguments& arguments) {
  if (is_one_of(name, {"strip", "lstrip", "rstrip"})) {
    const Value letters = arguments.bind(name, {{"chars", Value::none()}})[0];
    return Value::view_of(stripped(heap, text, letters, name != "rstrip", name != "lstrip"));
  }
  if (is_one_of(name, {"startswith", "endswith", "removeprefix", "removesuffix"})) {
    const Value given = arguments.bind(name, {{"", {}}})[0];
    const bool at_start = name == "startswith" || name == "removeprefix";
    const auto fits = [&](const Value& affix) {
      heap.scan(text_in(affix, name));
      return at_start ? text.starts_with(affix.text) : text.ends_with(affix.text);
    };
    if (name.ends_with("with"))
      return Value::flag(given.is(Type::tuple) ? std::ranges::any_of(given.object->items, fits)
                                               : fits(given));
    const std::size_t size = fits(given) ? given.text.size() : 0;
    return Value::view_of(text.substr(at_start ? size : 0, text.size() - size));
  }
  if (is_one_of(name, {"replace", "split", "rsplit", "partition", "rpartition", "count", "find", "rfind",
                       "index", "rindex"}))
    return cut(heap, text, name, arguments);
  if (name == "format") return brace_format(heap, text, arguments);
  if (name == "splitlines")
    return heap.make(Type::list,
                     split_lines(heap, text, is_true(arguments.bind(name, {{"keepends", {}}})[0])));
  if (name == "join") {
    const std::span<const Value> items = items_of(heap, arguments.bind(name, {{"", Value::none()}})[0]);
    for (const Value& item : items) text_in(item, name);
    return join_values(heap, items, text);
  }
  const bool recases = is_one_of(name, {"upper", "lower", "capitalize", "title"});
  if (!recases &&
      !is_one_of(name, {"isspace", "isascii", "islower", "isupper", "isdigit", "isalpha", "isalnum"}))
    unsupported(name);
  arguments.bind(name, {});
  return recases ? recased(heap, text, name) : classify(heap, text, name);
}

Value map_method(Heap& heap, const Value& map, std::string_view name, const Arguments& arguments) {
  if (name == "get") {
    const Values given = arguments.bind(name, {{"", {}}, {"", Value::none()}});
    const Value* found = find_key(heap, map, given[0]);
    return found != nullptr ? *found : given[1];
  }
  arguments.bind(name, {});
  if (name == "items") return heap.make(Type::view, pairs_of(heap, map));
  if (name != "keys" && name != "values") unsupported(name);
  return heap.make(Type::view, name == "keys" ? map.object->items : map.object->values);
}

}  // namespace

bool has_method(const Value& owner, std::string_view name) {
  if (owner.is(Type::map)) return is_one_of(name, {"get", "items", "keys", "values", "copy", "fromkeys"});
  if (owner.is(Type::loop)) return name == "cycle" || name == "changed";
  if (owner.is_indexed())
    return name == "count" || name == "index" || (name == "copy" && owner.is(Type::list));
  return owner.is(Type::text) &&
         is_one_of(name,
                   {"capitalize",   "casefold",    "center",    "count",      "encode",       "endswith",
                    "expandtabs",   "find",        "format",    "format_map", "index",        "isalnum",
                    "isalpha",      "isascii",     "isdecimal", "isdigit",    "isidentifier", "islower",
                    "isnumeric",    "isprintable", "isspace",   "istitle",    "isupper",      "join",
                    "ljust",        "lower",       "lstrip",    "maketrans",  "partition",    "removeprefix",
                    "removesuffix", "replace",     "rfind",     "rindex",     "rjust",        "rpartition",
                    "rsplit",       "rstrip",      "split",     "splitlines", "startswith",   "strip",
                    "swapcase",     "title",       "translate", "upper",      "zfill"});
}

Value call_method(Heap& heap, const Value& owner, std::string_view name, const Arguments& arguments) {
  if (owner.is_markup) unsupported("(text | safe)." + std::string(name));
  if (owner.is(Type::text)) return text_method(heap, owner.text, name, arguments);
  if (name == "copy") return owner;  // which nothing can change
  if (owner.is(Type::map)) return map_method(heap, owner, name, arguments);
  if (name == "cycle" && !arguments.positional.empty())
    return arguments.positional[owner.whole % std::ssize(arguments.positional)];
  if (!owner.is_indexed()) unsupported(name);
  const Value wanted = arguments.bind(name, {{"", {}}})[0];
  const Values& items = owner.object->items;
  const auto matches = [&](const Value& item) { return are_equal(heap, item, wanted); };
  if (name == "count") return Value::integer(std::ranges::count_if(items, matches));
  const auto found = std::ranges::find_if(items, matches);
  if (found == items.end()) throw Fault{"`index` finds nothing"};
  return Value::integer(found - items.begin());
}

std::size_t find_text(Heap& heap, std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return nowhere;
  const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  const std::size_t at = found == nullptr ? nowhere : found - text.data();
  heap.step(1 + (std::min(at, text.size()) + part.size()) / 16);
  return at;
}

std::string_view characters(std::string_view text, std::int64_t first, std::int64_t count) {
  std::size_t begin = 0;
  while (first-- > 0 && begin < text.size()) next_character(text, begin);
  std::size_t end = begin;
  while (count-- > 0 && end < text.size()) next_character(text, end);
  return text.substr(begin, end - begin);
}

Value join_values(Heap& heap, std::span<const Value> values, std::string_view separator) {
  std::string text;
  for (const Value& value : values) {
    if (&value != values.data()) heap.append(text, separator);
    heap.append(text, printed(heap, value));
  }
  return heap.text(std::move(text));
}

}  // namespace lockstep::jinja
