#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "worker/prompts/jinja/syntax.hpp"

// Python's values, as far as a sandboxed template can tell them apart.
namespace lockstep::jinja {

struct Object;

enum class Type : std::uint8_t {
  undefined,
  none,
  boolean,
  integer,
  big_integer,  ///< beyond 64 bits, with its digits in `text`: it prints, but takes no arithmetic
  real,
  text,
  list,
  tuple,
  range,
  view,       ///< a map's keys(), values() or items()
  generator,  ///< what `map`, `select` and the like give: always true, and without a length
  map,
  space,     ///< a namespace()
  loop,      ///< the loop's items, with `whole` as the index
  macro,     ///< with `whole` as the number of the scope that defined it
  function,  ///< a global one, named by `text`
  method,    ///< named by `text`; its owner is the one item
};

/// Cheap to copy. What it refers to lives in a Heap, in the template or in its variables.
struct Value {
  Type type = Type::undefined;
  bool is_markup = false;  ///< a text that `safe` has marked
  std::int64_t whole = 0;
  double real = 0;
  std::string_view text{};  ///< for something undefined, its name
  Object* object = nullptr;

  static Value none() { return {.type = Type::none}; }
  static Value flag(bool value) { return {.type = Type::boolean, .whole = value ? 1 : 0}; }
  static Value integer(std::int64_t value) { return {.type = Type::integer, .whole = value}; }
  static Value number(double value) { return {.type = Type::real, .real = value}; }
  static Value view_of(std::string_view value) { return {.type = Type::text, .text = value}; }

  bool is(Type other) const { return type == other; }
  bool is_whole() const { return is(Type::integer) || is(Type::boolean); }
  bool is_number() const { return is_whole() || is(Type::real); }
  bool is_indexed() const { return is(Type::list) || is(Type::tuple) || is(Type::range); }
  bool is_sized() const { return is_indexed() || is(Type::view) || is(Type::map); }
  double as_real() const { return is(Type::real) ? real : static_cast<double>(whole); }
};

using Values = std::vector<Value>;

struct Object {
  Values items{};  ///< of a map or a namespace, the keys in their order
  Values values{};
  const Node* macro = nullptr;
  bool is_spent = false;  ///< a generator
};

/// For one rendering.
struct Limits {
  std::size_t steps = std::size_t{1} << 25;
  std::size_t bytes = std::size_t{1} << 28;  ///< of all the texts and lists that it makes
};

/// Owns what a rendering makes until it ends, and holds it to its limits.
class Heap {
 public:
  explicit Heap(Limits limits = {}) : left_(limits) {}

  void step(std::size_t count = 1);
  /// Pays for reading a text.
  void scan(std::string_view text) { step(1 + text.size() / 4); }
  /// Pays for `count` things of this size, before they are made.
  void reserve(std::size_t count, std::size_t size = 1);
  void append(std::string& text, std::string_view more);
  void append(Values& values, const Value& more);

  Value text(std::string text);
  Value make(Type type, Values items = {});
  /// Its strings refer to `json`. A binary value there is the digits of a whole number beyond 64 bits.
  Value from_json(const nlohmann::ordered_json& json);

 private:
  Limits left_;
  std::deque<std::string> texts_;
  std::deque<Object> objects_;
};

/// Those of a call, a filter or a test.
struct Arguments {
  Values positional{};
  std::vector<std::pair<std::string_view, Value>> named{};

  /// One value for each parameter. A Fault for any other argument.
  Values bind(std::string_view callee,
              std::initializer_list<std::pair<std::string_view, Value>> parameters) const;
};

[[noreturn]] void unsupported(std::string_view what);
/// For an operation that Python refuses too.
[[noreturn]] void misapplied(std::string_view operation, const Value& value);
/// Bounds a recursion over a value.
void require_depth(int depth);

std::string_view text_in(const Value& value, std::string_view operation);
std::int64_t whole_in(const Value& value, std::string_view operation);
/// Nothing unless the text is all digits.
std::optional<std::int64_t> natural_in(std::string_view text);

bool is_true(const Value& value);
bool are_equal(Heap& heap, const Value& left, const Value& right, int depth = 0);
bool is_less(Heap& heap, const Value& left, const Value& right, int depth = 0);

/// In a map or a namespace; null if it is not there.
Value* find_key(Heap& heap, const Value& map, const Value& key);
void set_key(Heap& heap, const Value& map, const Value& key, const Value& value);
/// A map's keys, each in a tuple with its value.
Values pairs_of(Heap& heap, const Value& map);

/// What a loop goes through. It lasts as long as the heap.
std::span<const Value> items_of(Heap& heap, const Value& value);
std::int64_t length_of(Heap& heap, const Value& value);

}  // namespace lockstep::jinja
