#pragma once

#include "worker/prompts/jinja/value.hpp"

// Operators, attributes and subscripts. Whole numbers have 64 bits, and fractions are finite.
namespace lockstep::jinja {

/// `+`, `-`, `*`, `/`, `//`, `%`, `**` or `~`.
Value calculate(Heap& heap, std::string_view sign, const Value& left, const Value& right);

/// `==`, `!=`, `<`, `<=`, `>`, `>=`, `in` or `not in`.
bool compare(Heap& heap, std::string_view sign, const Value& left, const Value& right);

/// `owner.name`, which prefers a method to a map's key.
Value attribute_of(Heap& heap, const Value& owner, std::string_view name);

/// `owner[key]`, which prefers a map's key to a method.
Value item_of(Heap& heap, const Value& owner, const Value& key);

/// A bound that is left out is none.
Value slice_of(Heap& heap, const Value& owner, const Value& start, const Value& end, const Value& step);

}  // namespace lockstep::jinja
