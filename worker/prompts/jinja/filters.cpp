#include "worker/prompts/jinja/filters.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"
#include "worker/prompts/jinja/methods.hpp"
#include "worker/prompts/jinja/operators.hpp"
#include "worker/prompts/jinja/printing.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::jinja {
namespace {

/// A filter with what it is applied to. Each group of filters gives nothing for a name that is not its own.
class Filter {
 public:
  Filter(Heap& heap, std::string_view name, const Value& value, const Arguments& arguments)
      : heap_(heap), name_(name), value_(value), arguments_(arguments) {}

  Value apply() {
    if (name_ == "default" || name_ == "d") {
      const Values given = bind({{"default_value", Value::view_of("")}, {"boolean", {}}});
      return value_.is(Type::undefined) || (is_true(given[1]) && !is_true(value_)) ? given[0] : value_;
    }
    if (name_ == "tojson") return to_json();
    for (const auto group : {&Filter::on_text, &Filter::on_items, &Filter::by_order, &Filter::on_number}) {
      if (const std::optional<Value> result = (this->*group)()) return *result;
    }
    unsupported("|" + std::string(name_));
  }

 private:
  Values bind(std::initializer_list<std::pair<std::string_view, Value>> parameters) const {
    return arguments_.bind(name_, parameters);
  }
  Value as_text(const Value& value) { return Value::view_of(printed(heap_, value)); }
  Values items() {
    const std::span<const Value> all = items_of(heap_, value_);
    return {all.begin(), all.end()};
  }

  /// A text, or so many spaces.
  std::string_view indentation(const Value& width) {
    return width.is(Type::text) ? width.text : calculate(heap_, "*", Value::view_of(" "), width).text;
  }

  /// By a path such as `function.name`; none is the item itself.
  Value member(Value item, const Value& path) {
    if (path.is(Type::none)) return item;
    if (!path.is(Type::text)) return item_of(heap_, item, path);
    if (find_text(heap_, path.text, ",") != std::string_view::npos) unsupported(path.text);
    for (std::string_view rest = path.text;;) {
      const std::string_view key = rest.substr(0, rest.find('.'));
      const std::optional<std::int64_t> index = natural_in(key);
      item = item_of(heap_, item, index ? Value::integer(*index) : Value::view_of(key));
      if (key.size() == rest.size()) return item;
      rest.remove_prefix(key.size() + 1);
    }
  }

  Value to_json() {
    const Values given = bind(
        {{"ensure_ascii", {}}, {"indent", Value::none()}, {"separators", Value::none()}, {"sort_keys", {}}});
    JsonStyle style{.ensure_ascii = is_true(given[0]), .sort_keys = is_true(given[3])};
    if (!given[1].is(Type::none)) {
      style.indent = indentation(given[1]);
      style.item_separator = ",";
    }
    if (!given[2].is(Type::none)) {
      const std::span<const Value> separators = items_of(heap_, given[2]);
      if (separators.size() != 2) throw Fault{"`tojson` takes two separators"};
      style.item_separator = text_in(separators[0], name_);
      style.key_separator = text_in(separators[1], name_);
    }
    return heap_.text(json_of(heap_, value_, style));
  }

  Value indent() {
    const Values given = bind({{"width", Value::integer(4)}, {"first", {}}, {"blank", {}}});
    const std::string_view margin = indentation(given[0]);
    const Value ended = calculate(heap_, "+", value_, Value::view_of("\n"));
    const Values& lines = call_method(heap_, ended, "splitlines", {}).object->items;
    std::string text;
    for (const Value& line : lines) {
      const bool is_first = &line == lines.data();
      if (!is_first) heap_.append(text, "\n");
      if (is_first ? is_true(given[1]) : is_true(given[2]) || is_true(line)) heap_.append(text, margin);
      heap_.append(text, line.text);
    }
    return heap_.text(std::move(text));
  }

  /// Unlike str.title(), it starts a word only after white space, a hyphen or an opening bracket.
  Value title() {
    Values letters;
    bool starts_word = true;
    for (const Value& letter : items_of(heap_, as_text(value_))) {
      letters.push_back(call_method(heap_, letter, starts_word ? "upper" : "lower", {}));
      starts_word = strip(letter.text).empty() || is_one_of(letter.text, {"-", "(", "{", "[", "<"});
    }
    return join_values(heap_, letters, "");
  }

  std::optional<Value> on_text() {
    if (is_one_of(name_, {"trim", "upper", "lower", "capitalize"})) {
      Value result = call_method(heap_, as_text(value_), name_ == "trim" ? "strip" : name_, arguments_);
      result.is_markup = value_.is_markup;
      return result;
    }
    if (name_ == "replace") {
      const Values given = bind({{"old", {}}, {"new", {}}, {"count", Value::none()}});
      const Value count = given[2].is(Type::none) ? Value::integer(-1) : given[2];
      return call_method(heap_, as_text(value_), name_, {{as_text(given[0]), as_text(given[1]), count}});
    }
    if (name_ == "indent") return indent();
    if (name_ == "format" && arguments_.named.empty() && !value_.is_markup)
      return percent_format(heap_, printed(heap_, value_), arguments_.positional);
    if (!is_one_of(name_, {"string", "safe", "escape", "e", "title"})) return std::nullopt;
    bind({});
    if (name_ == "title") return title();
    if (name_.starts_with('e')) return escaped(heap_, value_);
    Value text = as_text(value_);
    text.is_markup = value_.is_markup || name_ == "safe";
    return text;
  }

  /// The arguments from the positional one `first` on.
  Arguments arguments_from(std::size_t first) const {
    const Values& given = arguments_.positional;
    if (first > given.size()) throw Fault{"`" + std::string(name_) + "` lacks an argument"};
    return {{given.begin() + static_cast<std::ptrdiff_t>(first), given.end()}, arguments_.named};
  }

  Value select() {
    const Values& given = arguments_.positional;
    const std::size_t test = name_.ends_with("attr") ? 1 : 0;
    const Arguments rest = arguments_from(given.size() > test ? test + 1 : test);
    Values kept;
    for (const Value& item : is_true(value_) ? items() : Values{}) {
      const Value tested = test == 1 ? member(item, given[0]) : item;
      const bool passes = given.size() > test ? passes_test(heap_, text_in(given[test], name_), tested, rest)
                                              : is_true(tested);
      if (passes == name_.starts_with("select")) kept.push_back(item);
    }
    return heap_.make(Type::generator, std::move(kept));
  }

  Value map() {
    Values all = is_true(value_) ? items() : Values{};
    if (arguments_.positional.empty()) {
      const Values given = bind({{"attribute", {}}, {"default", Value::none()}});
      for (Value& item : all) {
        item = member(item, given[0]);
        if (item.is(Type::undefined) && !given[1].is(Type::none)) item = given[1];
      }
    } else {
      require_depth(static_cast<int>(arguments_.positional.size()));  // as `map` may name itself
      const Arguments rest = arguments_from(1);
      for (Value& item : all)
        item = apply_filter(heap_, text_in(arguments_.positional[0], name_), item, rest);
    }
    return heap_.make(Type::generator, std::move(all));
  }

  std::optional<Value> on_items() {
    if (is_one_of(name_, {"select", "reject", "selectattr", "rejectattr"})) return select();
    if (name_ == "map") return map();
    if (name_ == "join") {
      const Values given = bind({{"d", {}}, {"attribute", Value::none()}});
      Values all = items();
      for (Value& item : all) item = member(item, given[1]);
      return join_values(heap_, all, printed(heap_, given[0]));
    }
    if (name_ == "sum") {
      const Values given = bind({{"attribute", Value::none()}, {"start", Value::integer(0)}});
      Value total = given[1];
      for (const Value& item : items()) total = calculate(heap_, "+", total, member(item, given[0]));
      if (total.is(Type::real)) unsupported("fractions | sum");  // which Python adds more exactly
      return total;
    }
    if (!is_one_of(name_, {"length", "count", "list", "first", "last", "reverse", "items"}))
      return std::nullopt;
    bind({});
    if (name_ == "length" || name_ == "count") return Value::integer(length_of(heap_, value_));
    if (name_ == "items") {
      if (!value_.is(Type::map) && !value_.is(Type::undefined)) misapplied(name_, value_);
      return heap_.make(Type::generator, value_.is(Type::map) ? pairs_of(heap_, value_) : Values{});
    }
    if (name_ == "last" && value_.is(Type::generator)) misapplied(name_, value_);
    Values all = items();
    if (name_ == "list") return heap_.make(Type::list, std::move(all));
    if (name_ != "reverse") return all.empty() ? Value{} : name_ == "first" ? all.front() : all.back();
    std::ranges::reverse(all);
    if (value_.is(Type::text)) return join_values(heap_, all, "");
    return heap_.make(value_.is(Type::generator) ? Type::list : Type::generator, std::move(all));
  }

  /// Items, each after what it is compared by.
  using Keyed = std::vector<std::pair<Value, Value>>;

  Keyed keyed(const Values& all, const Value& case_sensitive, const Value& path) {
    Keyed pairs;
    for (const Value& item : all) {
      const Value key = member(item, path);
      const bool folds = key.is(Type::text) && !is_true(case_sensitive);
      pairs.emplace_back(folds ? call_method(heap_, key, "lower", {}) : key, item);
    }
    return pairs;
  }

  Values sorted(Keyed pairs, bool descends) {
    std::ranges::stable_sort(pairs, [&](const auto& a, const auto& b) {
      if (are_equal(heap_, a.first, b.first)) return false;
      return descends ? is_less(heap_, b.first, a.first) : is_less(heap_, a.first, b.first);
    });
    Values all;
    for (const auto& pair : pairs) all.push_back(pair.second);
    return all;
  }

  std::optional<Value> by_order() {
    if (name_ == "sort") {
      const Values given = bind({{"reverse", {}}, {"case_sensitive", {}}, {"attribute", Value::none()}});
      return heap_.make(Type::list, sorted(keyed(items(), given[1], given[2]), is_true(given[0])));
    }
    if (name_ == "dictsort") {
      const Values given = bind({{"case_sensitive", {}}, {"by", Value::view_of("key")}, {"reverse", {}}});
      if (!value_.is(Type::map)) misapplied(name_, value_);
      if (!is_one_of(text_in(given[1], name_), {"key", "value"})) unsupported(given[1].text);
      const Value place = Value::integer(given[1].text == "key" ? 0 : 1);
      return heap_.make(Type::list,
                        sorted(keyed(pairs_of(heap_, value_), given[0], place), is_true(given[2])));
    }
    if (!is_one_of(name_, {"unique", "min", "max"})) return std::nullopt;
    const Values given = bind({{"case_sensitive", {}}, {"attribute", Value::none()}});
    Keyed pairs = keyed(items(), given[0], given[1]);
    if (name_ != "unique") return pairs.empty() ? Value{} : sorted(std::move(pairs), name_ == "max").front();
    const Value seen = heap_.make(Type::map);
    for (const auto& [key, item] : pairs) {
      if (find_key(heap_, seen, key) == nullptr) set_key(heap_, seen, key, item);
    }
    return heap_.make(Type::generator, seen.object->values);
  }

  /// Nothing where Python's float() fails.
  std::optional<Value> number() {
    if (value_.is(Type::undefined) || value_.is(Type::big_integer)) misapplied(name_, value_);
    if (value_.is_number()) return value_.is_whole() ? Value::integer(value_.whole) : value_;
    if (!value_.is(Type::text)) return std::nullopt;
    heap_.step(4 * value_.text.size());
    const std::string text = lowercase(strip(value_.text));
    if (const auto whole = parse_integer(text); whole && name_ == "int") return Value::integer(*whole);
    const std::optional<double> real = parse_number(text);
    if (real && std::isfinite(*real)) return Value::number(*real);
    const bool may_be_one = !text.empty() && text.find_first_not_of("0123456789+-._e") == std::string::npos;
    if (may_be_one || !is_ascii(text) || is_one_of(text, {"nan", "inf", "-inf", "infinity", "-infinity"}))
      unsupported("'" + text + "' | " + std::string(name_));
    return std::nullopt;
  }

  std::optional<Value> on_number() {
    if (name_ == "int" || name_ == "float") {
      const Value fallback = bind({{"default", name_ == "int" ? Value::integer(0) : Value::number(0)}})[0];
      const std::optional<Value> read = number();
      if (!read) return fallback;
      if (name_ == "float") return Value::number(read->as_real());
      if (read->is_whole()) return read;
      if (std::abs(read->real) >= 0x1p63) throw Fault{"a number is too large"};
      return Value::integer(static_cast<std::int64_t>(read->real));
    }
    if (name_ != "abs" && name_ != "round") return std::nullopt;
    if (!value_.is_number()) misapplied(name_, value_);
    if (name_ == "abs") {
      bind({});
      if (value_.is(Type::real)) return Value::number(std::abs(value_.real));
      return calculate(heap_, "*", value_, Value::integer(value_.whole < 0 ? -1 : 1));
    }
    const std::int64_t places = whole_in(bind({{"precision", Value::integer(0)}})[0], name_);
    if (places < 0 || places > 20) unsupported("round to so many places");
    if (value_.is_whole()) return Value::integer(value_.whole);
    return Value::number(parse_number(fmt::format("{:.{}f}", value_.real, places)).value_or(value_.real));
  }

  Heap& heap_;
  std::string_view name_;
  const Value& value_;
  const Arguments& arguments_;
};

std::optional<bool> test_type(std::string_view name, const Value& value) {
  using enum Type;
  if (name == "defined" || name == "undefined") return value.is(undefined) == (name == "undefined");
  if (name == "string") return value.is(text);
  if (name == "none") return value.is(none);
  if (name == "mapping") return value.is(map);
  if (name == "true" || name == "false") return value.is(boolean) && is_true(value) == (name == "true");
  if (name == "boolean") return value.is(boolean);
  if (name == "integer") return value.is(integer) || value.is(big_integer);
  if (name == "float") return value.is(real);
  if (name == "number") return value.is_number() || value.is(big_integer);
  if (name == "escaped") return value.is_markup;
  const bool is_sequence = value.is_indexed() || value.is(text) || value.is(map) || value.is(undefined);
  if (name == "sequence") return is_sequence;
  if (name == "iterable") return is_sequence || value.is(view) || value.is(generator) || value.is(loop);
  if (name != "callable") return std::nullopt;
  return value.is(undefined) || value.is(loop) || value.is(macro) || value.is(function) || value.is(method);
}

}  // namespace

Value apply_filter(Heap& heap, std::string_view name, const Value& value, const Arguments& arguments) {
  heap.step(4 + arguments.positional.size() + arguments.named.size());
  return Filter(heap, name, value, arguments).apply();
}

bool passes_test(Heap& heap, std::string_view name, const Value& value, const Arguments& arguments) {
  if (const std::optional<bool> fits = test_type(name, value)) {
    arguments.bind(name, {});
    return *fits;
  }
  const Value other = arguments.bind(name, {{"", {}}})[0];
  if (name == "lower" || name == "upper")
    return is_true(call_method(heap, Value::view_of(printed(heap, value)),
                               name == "lower" ? "islower" : "isupper", arguments));
  if (name == "odd" || name == "even" || name == "divisibleby") {
    const Value rest = calculate(heap, "%", value, name == "divisibleby" ? other : Value::integer(2));
    return are_equal(heap, rest, Value::integer(name == "odd" ? 1 : 0));
  }
  if (name == "sameas") {
    if (value.type != other.type) return false;
    if (value.is(Type::none) || value.is(Type::boolean)) return value.whole == other.whole;
    if (value.object == nullptr) misapplied(name, value);
    return value.object == other.object;
  }
  for (const auto& [sign, word, long_word] : {std::array<std::string_view, 3>{"==", "eq", "equalto"},
                                              {"!=", "ne", "ne"},
                                              {"<", "lt", "lessthan"},
                                              {"<=", "le", "le"},
                                              {">", "gt", "greaterthan"},
                                              {">=", "ge", "ge"},
                                              {"in", "in", "in"}}) {
    if (is_one_of(name, {sign, word, long_word})) return compare(heap, sign, value, other);
  }
  unsupported("is " + std::string(name));
}

}  // namespace lockstep::jinja
