#include "worker/prompts/jinja/value.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>
#include <memory>

#include <nlohmann/json.hpp>

#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

/// Python compares a whole number with a fraction without rounding either.
long double exactly(const Value& number) {
  static_assert(std::numeric_limits<long double>::digits >= 64);
  return number.is(Type::real) ? number.real : static_cast<long double>(number.whole);
}

}  // namespace

void Heap::step(std::size_t count) {
  if (count > left_.steps) throw Fault{"it takes too much time"};
  left_.steps -= count;
}

void Heap::reserve(std::size_t count, std::size_t size) {
  if (size > 0 && count > left_.bytes / size) throw Fault{"it makes too much text, or too many values"};
  left_.bytes -= count * size;
}

void Heap::append(std::string& text, std::string_view more) {
  reserve(more.size());
  text += more;
}

void Heap::append(Values& values, const Value& more) {
  reserve(sizeof(Value));
  values.push_back(more);
}

Value Heap::text(std::string text) {
  reserve(sizeof(std::string) + text.size());
  return Value::view_of(texts_.emplace_back(std::move(text)));
}

Value Heap::make(Type type, Values items) {
  reserve(sizeof(Object) + items.size() * sizeof(Value));
  return {.type = type, .object = &objects_.emplace_back(Object{std::move(items)})};
}

Value Heap::from_json(const nlohmann::ordered_json& json) {
  if (json.is_string()) return Value::view_of(json.get_ref<const std::string&>());
  if (json.is_boolean()) return Value::flag(json.get<bool>());
  if (json.is_number_float()) return Value::number(json.get<double>());
  if (json.is_number_unsigned() && json.get<std::uint64_t>() > std::numeric_limits<std::int64_t>::max())
    return {.type = Type::big_integer, .text = text(json.dump()).text};
  if (json.is_binary())
    return {.type = Type::big_integer,
            .text = text({json.get_binary().begin(), json.get_binary().end()}).text};
  if (json.is_number()) return Value::integer(json.get<std::int64_t>());
  if (!json.is_structured()) return Value::none();
  const Value made = make(json.is_array() ? Type::list : Type::map);
  for (auto member = json.begin(); member != json.end(); ++member) {
    if (json.is_object()) append(made.object->items, Value::view_of(member.key()));
    append(json.is_object() ? made.object->values : made.object->items, from_json(*member));
  }
  return made;
}

Values Arguments::bind(std::string_view callee,
                       std::initializer_list<std::pair<std::string_view, Value>> parameters) const {
  if (positional.size() > parameters.size())
    throw Fault{"`" + std::string(callee) + "` is not supported with so many arguments"};
  Values bound = positional;
  std::size_t used = 0;
  for (const auto& [name, fallback] : std::span(parameters).subspan(positional.size())) {
    const auto given = std::ranges::find(named, name, &std::pair<std::string_view, Value>::first);
    used += given == named.end() ? 0 : 1;
    bound.push_back(given == named.end() ? fallback : given->second);
  }
  if (used < named.size()) throw Fault{"`" + std::string(callee) + "` is not supported with such keywords"};
  return bound;
}

void unsupported(std::string_view what) { throw Fault{"`" + excerpt(what) + "` is not supported"}; }

void misapplied(std::string_view operation, const Value& value) {
  static constexpr auto names = std::to_array<std::string_view>(
      {"something undefined", "none", "a boolean", "a whole number", "a whole number beyond 64 bits",
       "a fraction", "a text", "a list", "a tuple", "a range", "a view of a map", "a generator", "a map",
       "a namespace", "a loop", "a macro", "a function", "a method"});
  const bool is_named = value.is(Type::undefined) && !value.text.empty();
  throw Fault{"`" + excerpt(operation) + "` cannot be applied to " +
              (is_named ? "`" + excerpt(value.text) + "`, which is undefined"
                        : std::string(names.at(static_cast<std::size_t>(value.type))))};
}

void require_depth(int depth) {
  constexpr int deepest_value = 200;
  if (depth > deepest_value) throw Fault{"a value is nested too deeply"};
}

std::string_view text_in(const Value& value, std::string_view operation) {
  if (!value.is(Type::text)) misapplied(operation, value);
  return value.text;
}

std::int64_t whole_in(const Value& value, std::string_view operation) {
  if (!value.is_whole()) misapplied(operation, value);
  return value.whole;
}

std::optional<std::int64_t> natural_in(std::string_view text) {
  std::int64_t number = 0;
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(std::to_address(text.begin()), last, number);
  return error == std::errc() && end == last && text[0] != '-' ? std::optional(number) : std::nullopt;
}

bool is_true(const Value& value) {
  if (value.is_number()) return value.as_real() != 0;
  if (value.is(Type::text)) return !value.text.empty();
  if (value.is_sized()) return !value.object->items.empty();
  return !value.is(Type::undefined) && !value.is(Type::none);
}

bool are_equal(Heap& heap, const Value& left, const Value& right, int depth) {
  heap.step();
  require_depth(depth);
  if (left.is_whole() && right.is_whole()) return left.whole == right.whole;
  if (left.is_number() && right.is_number()) return exactly(left) == exactly(right);
  if (left.is(Type::big_integer) && right.is(Type::real)) misapplied("==", left);
  if (left.is(Type::real) && right.is(Type::big_integer)) misapplied("==", right);
  if (left.type != right.type) return false;
  if (left.is(Type::view) || left.is(Type::method)) misapplied("==", left);
  if (left.is(Type::text) || left.is(Type::function) || left.is(Type::big_integer)) {
    if (left.text.size() == right.text.size()) heap.step(left.text.size() / 64);
    return left.text == right.text;
  }
  if (left.object == right.object) return true;
  if (!left.is_sized() || left.object->items.size() != right.object->items.size()) return false;
  for (std::size_t at = 0; at < left.object->items.size(); ++at) {
    const Value& item = left.object->items[at];
    const Value* other = left.is(Type::map) ? find_key(heap, right, item) : &right.object->items[at];
    if (other == nullptr ||
        !are_equal(heap, left.is(Type::map) ? left.object->values[at] : item, *other, depth + 1))
      return false;
  }
  return true;
}

bool is_less(Heap& heap, const Value& left, const Value& right, int depth) {
  heap.step();
  require_depth(depth);
  if (left.is_whole() && right.is_whole()) return left.whole < right.whole;
  if (left.is_number() && right.is_number()) return exactly(left) < exactly(right);
  if (left.is(Type::text)) {
    heap.scan(left.text);
    return left.text < text_in(right, "<");
  }
  if (!left.is(Type::list) && !left.is(Type::tuple)) misapplied("<", left.is_number() ? right : left);
  if (left.type != right.type) misapplied("<", right);
  const Values& first = left.object->items;
  const Values& second = right.object->items;
  for (std::size_t at = 0; at < std::min(first.size(), second.size()); ++at) {
    if (!are_equal(heap, first[at], second[at])) return is_less(heap, first[at], second[at], depth + 1);
  }
  return first.size() < second.size();
}

Value* find_key(Heap& heap, const Value& map, const Value& key) {
  const Values& keys = map.object->items;
  for (std::size_t at = 0; at < keys.size(); ++at) {
    if (are_equal(heap, keys[at], key)) return &map.object->values[at];
  }
  return nullptr;
}

void set_key(Heap& heap, const Value& map, const Value& key, const Value& value) {
  if (key.object != nullptr) misapplied("{key: value}", key);
  if (Value* found = find_key(heap, map, key)) {
    *found = value;
  } else {
    heap.append(map.object->items, key);
    heap.append(map.object->values, value);
  }
}

Values pairs_of(Heap& heap, const Value& map) {
  Values pairs;
  for (std::size_t at = 0; at < map.object->items.size(); ++at)
    pairs.push_back(heap.make(Type::tuple, {map.object->items[at], map.object->values[at]}));
  return pairs;
}

std::span<const Value> items_of(Heap& heap, const Value& value) {
  if (value.is(Type::undefined)) return {};
  if (value.is(Type::text)) {
    Values& letters = heap.make(Type::list).object->items;
    for (std::size_t at = 0; at < value.text.size();) {
      const std::size_t start = at;
      next_character(value.text, at);
      heap.append(letters, Value::view_of(value.text.substr(start, at - start)));
    }
    return letters;
  }
  if (value.is(Type::generator)) {
    if (value.object->is_spent) throw Fault{"reading a generator twice is not supported; add `| list`"};
    value.object->is_spent = true;
  } else if (!value.is_sized()) {
    misapplied("for", value);
  }
  heap.step(value.object->items.size());
  return value.object->items;
}

std::int64_t length_of(Heap& heap, const Value& value) {
  if (value.is(Type::undefined)) return 0;
  if (value.is_sized() || value.is(Type::loop)) return std::ssize(value.object->items);
  heap.scan(text_in(value, "length"));
  return std::ssize(value.text) - std::ranges::count_if(value.text, is_continuation_byte);
}

}  // namespace lockstep::jinja
