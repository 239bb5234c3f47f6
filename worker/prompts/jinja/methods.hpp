#pragma once

#include "worker/prompts/jinja/value.hpp"

// The methods of Python's texts, lists and maps, and of Jinja's loops.
namespace lockstep::jinja {

/// Whether the sandbox gives such a value this method. call_method() may still lack it.
bool has_method(const Value& owner, std::string_view name);

Value call_method(Heap& heap, const Value& owner, std::string_view name, const Arguments& arguments);

/// Like std::string_view::find(), in linear time.
std::size_t find_text(Heap& heap, std::string_view text, std::string_view part);

/// Like std::string_view::substr(), counting characters.
std::string_view characters(std::string_view text, std::int64_t first, std::int64_t count);

/// Each is printed.
Value join_values(Heap& heap, std::span<const Value> values, std::string_view separator);

}  // namespace lockstep::jinja
