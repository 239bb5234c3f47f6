#pragma once

#include <optional>

#include "worker/prompts/jinja/value.hpp"

// Values as text.
namespace lockstep::jinja {

/// Python's str(). It lasts as long as the heap.
std::string_view printed(Heap& heap, const Value& value);

/// The options of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string_view> indent{};
  std::string_view item_separator = ", ";
  std::string_view key_separator = ": ";
};

std::string json_of(Heap& heap, const Value& value, const JsonStyle& style = {});

/// For HTML, unless it is markup already.
Value escaped(Heap& heap, const Value& value);

/// Python's `pattern % values`, with `%s`, `%d` and `%%`.
Value percent_format(Heap& heap, std::string_view pattern, std::span<const Value> values);

/// Python's str.format(), with fields such as `{}`, `{0}` and `{name}`.
Value brace_format(Heap& heap, std::string_view pattern, const Arguments& arguments);

}  // namespace lockstep::jinja
