#pragma once

#include "worker/prompts/jinja/value.hpp"

// Jinja's filters and tests, with the `tojson` of `transformers`.
namespace lockstep::jinja {

/// `value | name(arguments)`
Value apply_filter(Heap& heap, std::string_view name, const Value& value, const Arguments& arguments);

/// `value is name(arguments)`
bool passes_test(Heap& heap, std::string_view name, const Value& value, const Arguments& arguments);

}  // namespace lockstep::jinja
