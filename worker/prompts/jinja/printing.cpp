#include "worker/prompts/jinja/printing.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <numeric>

#include <spdlog/fmt/fmt.h>

#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

std::string digits_of(const Value& number) {
  if (number.is_whole()) return std::to_string(number.whole);
  std::string text = fmt::format("{}", number.real);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

bool is_printable(char32_t character) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/// Python's repr() of a text, or with `json` that format's string.
void write_quoted(Heap& heap, std::string& out, std::string_view text, const JsonStyle* json) {
  constexpr auto npos = std::string_view::npos;
  const char quote = json != nullptr || (text.find('\'') != npos && text.find('"') == npos) ? '"' : '\'';
  const std::u32string_view named = json != nullptr ? U"\\\n\r\t\b\f" : U"\\\n\r\t";
  heap.scan(text);
  std::string made{quote};
  for (std::size_t at = 0; at < text.size();) {
    const char32_t character = next_character(text, at);
    const auto code = static_cast<std::uint32_t>(character);
    const std::size_t name = named.find(character);
    if (name != npos || character == static_cast<char32_t>(quote)) {
      made += {'\\', name == npos ? quote : std::string_view("\\nrtbf")[name]};
    } else if (json != nullptr ? code >= ' ' && (code <= '~' || !json->ensure_ascii)
                               : is_printable(character)) {
      append_utf8(made, character);
    } else if (code <= 0xFFFF) {
      heap.append(made, json == nullptr && code <= 0xFF ? fmt::format("\\x{:02x}", code)
                                                        : fmt::format("\\u{:04x}", code));
    } else {
      heap.append(made, json == nullptr ? fmt::format("\\U{:08x}", code)
                                        : fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10),
                                                      0xDC00 + (code & 0x3FF)));
    }
  }
  heap.append(out, made + quote);
}

void write_repr(Heap& heap, std::string& out, const Value& value, int depth) {
  heap.step();
  require_depth(depth);
  if (value.is_markup) unsupported("[text | safe]");
  if (value.is(Type::text)) return write_quoted(heap, out, value.text, nullptr);
  if (value.is(Type::undefined)) return heap.append(out, "Undefined");
  if (value.is(Type::none)) return heap.append(out, "None");
  if (value.is(Type::boolean)) return heap.append(out, value.whole == 1 ? "True" : "False");
  if (value.is_number()) return heap.append(out, digits_of(value));
  if (value.is(Type::big_integer)) return heap.append(out, value.text);
  if (!value.is(Type::list) && !value.is(Type::tuple) && !value.is(Type::map)) misapplied("string", value);
  const std::string_view brackets = value.is(Type::list) ? "[]" : value.is(Type::map) ? "{}" : "()";
  const Values& items = value.object->items;
  heap.append(out, brackets.substr(0, 1));
  for (std::size_t at = 0; at < items.size(); ++at) {
    if (at > 0) heap.append(out, ", ");
    write_repr(heap, out, items[at], depth + 1);
    if (!value.is(Type::map)) continue;
    heap.append(out, ": ");
    write_repr(heap, out, value.object->values[at], depth + 1);
  }
  if (value.is(Type::tuple) && items.size() == 1) heap.append(out, ",");
  heap.append(out, brackets.substr(1));
}

void write_json(Heap& heap, std::string& out, const Value& value, const JsonStyle& style, int depth) {
  heap.step();
  require_depth(depth);
  if (value.is(Type::text)) return write_quoted(heap, out, value.text, &style);
  if (value.is(Type::none)) return heap.append(out, "null");
  if (value.is(Type::boolean)) return heap.append(out, value.whole == 1 ? "true" : "false");
  if (value.is_number()) return heap.append(out, digits_of(value));
  if (value.is(Type::big_integer)) return heap.append(out, value.text);
  const bool is_map = value.is(Type::map);
  if (!value.is(Type::list) && !value.is(Type::tuple) && !is_map) misapplied("tojson", value);
  const Values& items = value.object->items;
  std::vector<std::size_t> order(items.size());
  std::iota(order.begin(), order.end(), 0);
  if (is_map && style.sort_keys)
    std::ranges::stable_sort(order,
                             [&](std::size_t a, std::size_t b) { return is_less(heap, items[a], items[b]); });
  const auto start_line = [&](int level) {
    if (!style.indent) return;
    heap.step(level);
    heap.append(out, "\n");
    while (level-- > 0) heap.append(out, *style.indent);
  };
  heap.append(out, is_map ? "{" : "[");
  for (const std::size_t at : order) {
    if (at != order.front()) heap.append(out, style.item_separator);
    start_line(depth + 1);
    if (is_map) {
      const Value& key = items[at];
      write_quoted(heap, out, key.is(Type::text) ? std::string(key.text) : json_of(heap, key), &style);
      heap.append(out, style.key_separator);
    }
    write_json(heap, out, is_map ? value.object->values[at] : items[at], style, depth + 1);
  }
  if (!items.empty()) start_line(depth);
  heap.append(out, is_map ? "}" : "]");
}

}  // namespace

std::string_view printed(Heap& heap, const Value& value) {
  if (value.is(Type::text)) return value.text;
  if (value.is(Type::undefined)) return "";
  std::string text;
  write_repr(heap, text, value, 0);
  return heap.text(std::move(text)).text;
}

std::string json_of(Heap& heap, const Value& value, const JsonStyle& style) {
  std::string text;
  write_json(heap, text, value, style, 0);
  return text;
}

Value escaped(Heap& heap, const Value& value) {
  if (value.is_markup) return value;
  constexpr std::string_view signs = "&<>'\"";
  constexpr std::array<std::string_view, 5> entities{"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  std::string text;
  for (const char& byte : printed(heap, value)) {
    heap.step();
    const std::size_t at = signs.find(byte);
    heap.append(text, at == std::string_view::npos ? std::string_view(&byte, 1) : entities.at(at));
  }
  Value markup = heap.text(std::move(text));
  markup.is_markup = true;
  return markup;
}

Value percent_format(Heap& heap, std::string_view pattern, std::span<const Value> values) {
  heap.scan(pattern);
  std::string text;
  std::size_t used = 0;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const std::string_view field = pattern[at] == '%' ? pattern.substr(at++, 2) : "";
    if (field.empty() || field == "%%") {
      text += pattern[at];
      continue;
    }
    if (field != "%s" && field != "%d") unsupported(field);
    if (used == values.size()) throw Fault{"a format has more fields than values"};
    const Value& value = values[used++];
    heap.append(text, printed(heap, field == "%s" ? value : Value::integer(whole_in(value, field))));
  }
  if (used < values.size()) throw Fault{"a format has more values than fields"};
  return heap.text(std::move(text));
}

Value brace_format(Heap& heap, std::string_view pattern, const Arguments& arguments) {
  heap.scan(pattern);
  std::string text;
  std::int64_t next = 0;
  for (std::size_t at = 0; at < pattern.size(); ++at) {
    const bool is_brace = pattern[at] == '{' || pattern[at] == '}';
    if (!is_brace || pattern.substr(at + 1).starts_with(pattern[at])) {
      text += pattern[is_brace ? ++at : at];
      continue;
    }
    const std::size_t end = pattern.find('}', at);
    if (end == at || end == std::string_view::npos) throw Fault{"a format has a single brace"};
    const std::string_view field = pattern.substr(at + 1, end - at - 1);
    const std::int64_t index = field.empty() ? next++ : natural_in(field).value_or(-1);
    heap.step(arguments.named.size());
    const auto named = std::ranges::find(arguments.named, field, &std::pair<std::string_view, Value>::first);
    const bool is_positional = index >= 0 && index < std::ssize(arguments.positional);
    if (!is_positional && named == arguments.named.end()) unsupported(pattern.substr(at, end - at + 1));
    heap.append(text, printed(heap, is_positional ? arguments.positional[index] : named->second));
    at = end;
  }
  return heap.text(std::move(text));
}

}  // namespace lockstep::jinja
