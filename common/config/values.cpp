#include "common/config/values.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <type_traits>

#include <boost/algorithm/string/replace.hpp>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

/// Thrown by the readers below; read_value() adds the key and the origin.
struct WrongValue {};

template <typename T>
T must(const std::optional<T>& value) {
  if (!value) throw WrongValue{};
  return *value;
}

std::string scalar(const Value& node) {
  if (!node.is_text()) throw WrongValue{};
  return node.text;
}

template <typename T>
std::string word_for_none(const Key& key) {
  return std::is_same_v<T, Time> ? "never" : key.fallback;
}

std::string without_underscores(std::string text) {
  std::erase(text, '_');
  return text;
}

/// A double-quoted string that both YAML and JSON read.
std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    const bool control = static_cast<unsigned char>(letter) < 0x20;
    result += control ? fmt::format("\\u{:04x}", static_cast<int>(letter)) : std::string(1, letter);
  }
  return result + '"';
}

std::string quoted_if_needed(const std::string& text) {
  const bool plain = std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("_-./").find(letter) != std::string_view::npos;
  });
  return plain && !text.empty() && text.front() != '-' && lowercase(text) != "null" ? text : in_quotes(text);
}

/// With `prefix` before each `${`, so that it reads back as text.
std::string escape_references(const std::string& text, const std::string& prefix) {
  return boost::replace_all_copy(text, "${", prefix + "${");
}

/// config.json's types are not known here, so the spelling decides.
std::string to_json(const Value& node) {
  if (node.is_null()) return "null";
  if (node.is_text()) {
    const std::string& text = node.text;
    if (node.quoted) return in_quotes(text);
    const std::string digits = without_underscores(text);
    if (const auto number = parse_number(digits)) {
      const bool whole = digits.find_first_of(".eE") == std::string::npos;
      if (whole) return fmt::format("{:.0f}", *number);
      return *number == std::floor(*number) ? fmt::format("{:.1f}", *number) : fmt::format("{}", *number);
    }
    if (const auto flag = parse_boolean(text)) return *flag ? "true" : "false";
    return in_quotes(text);
  }
  std::vector<std::string> parts;
  parts.reserve(node.items.size());
  for (const Value& item : node.items) {
    parts.push_back(node.is_map() ? in_quotes(item.key) + ": " + to_json(item) : to_json(item));
  }
  return node.is_map() ? "{" + join(parts) + "}" : "[" + join(parts) + "]";
}

class Reader {
 public:
  Reader(const Key& key, const Value& node) : key_(key), node_(node) {}

  void operator()(std::string* field) const { *field = node_.is_null() ? "" : scalar(node_); }
  void operator()(const OneOf& field) const {
    const std::vector<std::string>& names = field.names();
    if (node_.is_null()) return field.set(names.size());
    std::string name = lowercase(scalar(node_));
    // Not 0 and 1: `header: 0` is how pandas says that there is one.
    if (const auto flag = name.size() > 1 ? parse_boolean(name) : std::nullopt)
      name = *flag ? "true" : "false";
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) throw WrongValue{};
    field.set(found - names.begin());
  }
  void operator()(bool* field) const { *field = must(parse_boolean(scalar(node_))); }
  void operator()(Switch field) const { (*this)(field.enabled); }
  void operator()(std::int64_t* field) const {
    *field = in_range(must(parse_integer(without_underscores(scalar(node_)))));
  }
  void operator()(double* field) const {
    *field = in_range(must(parse_number(without_underscores(scalar(node_)))));
  }
  void operator()(Time* field) const { *field = must(parse_time(scalar(node_))); }
  void operator()(SaveInterval* field) const {
    *field = {Time{1000, TimeUnit::steps}, lowercase(scalar(node_)) == "auto"};
    if (!field->by_clock) (*this)(&field->every);
  }

  template <typename T>
  void operator()(std::optional<T>* field) const {
    field->reset();
    if (lowercase(scalar(node_)) != word_for_none<T>(key_)) (*this)(&field->emplace());
  }

  template <typename T>
  void operator()(std::vector<T>* field) const {
    field->clear();
    if (node_.is_map()) throw WrongValue{};
    if (node_.is_text()) return (*this)(&field->emplace_back());
    for (const Value& item : node_.items) {
      if (item.is_null()) throw WrongValue{};
      Reader(key_, item)(&field->emplace_back());
    }
  }

  void operator()(Overrides* field) const {
    if (!node_.is_null() && !node_.is_map()) throw WrongValue{};
    for (const Value& item : node_.items) (*field)[item.key] = to_json(item);
  }

  void operator()(Weights* field) const {
    if (!node_.is_null() && !node_.is_map()) throw WrongValue{};
    for (const Value& item : node_.items) Reader(key_, item)(&(*field)[item.key]);
  }

  void operator()(Paths field) const {
    (*this)(field.paths);
    if (node_.is_text() && node_.text.empty()) field.paths->clear();
    if (std::ranges::count(*field.paths, "") > 0) throw WrongValue{};
  }

  void operator()(const NameOrRoles& field) const {
    field.roles->clear();
    if (!node_.is_map()) return (*this)(field.name);
    Reader(key_, default_value(key_))(field.name);
    for (const Value& role : node_.items) {
      if (!role.is_map()) read_affix(role.key, role, *field.roles);
      for (const Value& affix : role.items) read_affix(role.key + "." + affix.key, affix, *field.roles);
    }
  }

 private:
  static void read_affix(const std::string& name, const Value& text, Overrides& roles) {
    const std::vector<std::string> parts = split(name, '.');
    if (parts.size() != 2 || (parts[0] != "system" && parts[0] != "user" && parts[0] != "assistant") ||
        (parts[1] != "prefix" && parts[1] != "suffix"))
      throw WrongValue{};
    roles[name] = in_quotes(text.is_null() ? "" : scalar(text));
  }

  template <typename Number>
  Number in_range(Number value) const {
    const auto number = static_cast<double>(value);
    if (number < key_.minimum || number > key_.maximum) throw WrongValue{};
    return value;
  }

  const Key& key_;
  const Value& node_;
};

struct Formatter {
  const Key& key;

  std::string operator()(const std::string* field) const {
    return field->empty() ? "null" : quoted_if_needed(escape_references(*field, "\\"));
  }
  std::string operator()(const OneOf& field) const { return field.name().empty() ? "null" : field.name(); }
  std::string operator()(const bool* field) const { return *field ? "true" : "false"; }
  std::string operator()(Switch field) const { return (*this)(field.enabled); }
  std::string operator()(const std::int64_t* field) const { return std::to_string(*field); }
  std::string operator()(const double* field) const { return fmt::format("{}", *field); }
  std::string operator()(const Time* field) const { return to_string(*field); }
  std::string operator()(const SaveInterval* field) const {
    return field->by_clock ? "auto" : (*this)(&field->every);
  }

  template <typename T>
  std::string operator()(const std::optional<T>* field) const {
    if (*field) return (*this)(&**field);
    return word_for_none<T>(key);
  }

  template <typename T>
  std::string operator()(const std::vector<T>* field) const {
    std::vector<std::string> parts;
    parts.reserve(field->size());
    for (const T& item : *field) parts.push_back((*this)(&item));
    std::ranges::replace(parts, "null", std::string("\"\""));  // an empty name
    return "[" + join(parts) + "]";
  }

  std::string operator()(const Overrides* field) const {
    std::vector<std::string> parts;
    for (const auto& [name, json] : *field)
      parts.push_back(quoted_if_needed(name) + ": " + escape_references(json, "\\\\"));
    return "{" + join(parts) + "}";
  }

  std::string operator()(const Weights* field) const {
    std::vector<std::string> parts;
    for (const auto& [name, weight] : *field)
      parts.push_back(quoted_if_needed(name) + ": " + (*this)(&weight));
    return "{" + join(parts) + "}";
  }

  std::string operator()(const NameOrRoles& field) const {
    if (field.roles->empty()) return (*this)(field.name);
    return (*this)(field.roles);
  }

  std::string operator()(Paths field) const {
    if (field.paths->empty()) return "null";
    return field.paths->size() == 1 ? (*this)(&field.paths->front()) : (*this)(field.paths);
  }
};

struct Describer {
  const Key& key;

  std::string range() const {
    if (std::isfinite(key.maximum)) return fmt::format(" from {} to {}", key.minimum, key.maximum);
    return std::isfinite(key.minimum) ? fmt::format(" of at least {}", key.minimum) : "";
  }
  std::string operator()(std::string*) const { return "text"; }
  std::string operator()(const OneOf& field) const { return "one of " + join(field.names()); }
  std::string operator()(bool*) const { return "true or false"; }
  std::string operator()(Switch) const { return "a section (on, even if empty) or false"; }
  std::string operator()(std::int64_t*) const { return "a whole number" + range(); }
  std::string operator()(std::optional<std::int64_t>*) const {
    return key.fallback + " or a whole number" + range();
  }
  std::string operator()(double*) const { return "a number" + range(); }
  std::string operator()(std::optional<double>*) const { return key.fallback + " or a number" + range(); }
  std::string operator()(std::vector<std::string>*) const { return "a list of names"; }
  std::string operator()(std::vector<double>*) const { return "a list of numbers" + range(); }
  std::string operator()(Time*) const { return "a time such as 3ep or 500ba"; }
  std::string operator()(Interval*) const { return "never or a time such as 1ep or 500ba"; }
  std::string operator()(SaveInterval*) const { return "auto, never or a time such as 1ep or 500ba"; }
  std::string operator()(Overrides*) const { return "a map"; }
  std::string operator()(Weights*) const { return "a map to numbers" + range() + ", or a JSON file of one"; }
  std::string operator()(const NameOrRoles& field) const {
    return (*this)(field.name) + ", or a map from system, user and assistant to a `prefix` and a `suffix`";
  }
  std::string operator()(Paths) const { return "a path or a list of paths"; }
};

std::string describe_value(const Value& node) {
  if (node.is_text()) return "'" + node.text + "'";
  std::vector<std::string> items;
  for (const Value& item : node.items | std::views::take(20)) {
    const std::string text = item.is_text() ? item.text : item.is_null() ? "null" : "...";
    items.push_back(node.is_map() ? item.key + ": " + text : text);
  }
  if (items.size() < node.items.size()) items.emplace_back("...");
  if (node.is_list()) return "[" + join(items) + "]";
  const bool braced_text = node.items.size() == 1 && node.items[0].is_null();
  return "the section {" + join(items) + "}" +
         (braced_text ? " (put text that starts with { in quotes)" : "");
}

}  // namespace

void read_value(const Key& key, const Value& value, const std::string& origin) {
  try {
    std::visit(Reader(key, value), key.field);
  } catch (const WrongValue&) {
    throw InputError("{}: '{}' must be {}, not {}{}", origin, key.name, describe_type(key),
                     describe_value(value), pasted_hint(value));
  }
}

Value default_value(const Key& key) {
  return key.fallback.empty() ? Value{} : parse_yaml_value(key.fallback, "default");
}

std::string format_value(const Key& key) { return std::visit(Formatter{key}, key.field); }

std::string describe_type(const Key& key) { return std::visit(Describer{key}, key.field); }

std::optional<bool> parse_boolean(const std::string& text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

}  // namespace lockstep
