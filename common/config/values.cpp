#include "common/config/values.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

using Overrides = std::map<std::string, std::string>;

/// Thrown by the readers below; read_value() adds the key and the origin.
struct WrongValue {};

template <typename T>
T must(const std::optional<T>& value) {
  if (!value) throw WrongValue{};
  return *value;
}

std::string scalar(const YAML::Node& node) {
  if (!node.IsScalar()) throw WrongValue{};
  return node.Scalar();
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

/// config.json's types are not known here, so the spelling decides.
std::string to_json(const YAML::Node& node, int& budget) {
  if (--budget < 0) throw WrongValue{};  // aliases can make a value endless
  if (node.IsNull()) return "null";
  if (node.IsScalar()) {
    const std::string& text = node.Scalar();
    if (node.Tag() == "!") return in_quotes(text);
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
  for (const auto& item : node) {
    parts.push_back(node.IsMap() ? in_quotes(scalar(item.first)) + ": " + to_json(item.second, budget)
                                 : to_json(item, budget));
  }
  return node.IsMap() ? "{" + join(parts) + "}" : "[" + join(parts) + "]";
}

class Reader {
 public:
  Reader(const Key& key, const YAML::Node& node) : key_(key), node_(node) {}

  void operator()(std::string* field) const {
    *field = node_.IsNull() ? "" : scalar(node_);
    if (key_.choices.empty()) return;
    *field = lowercase(*field);
    if (std::ranges::find(key_.choices, *field) == key_.choices.end()) throw WrongValue{};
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

  template <typename T>
  void operator()(std::optional<T>* field) const {
    field->reset();
    if (lowercase(scalar(node_)) != (std::is_same_v<T, Time> ? "never" : "auto")) (*this)(&field->emplace());
  }

  template <typename T>
  void operator()(std::vector<T>* field) const {
    field->clear();
    if (node_.IsMap()) throw WrongValue{};
    if (node_.IsScalar()) return (*this)(&field->emplace_back());
    for (const YAML::Node& item : node_) {
      if (item.IsNull()) throw WrongValue{};
      Reader(key_, item)(&field->emplace_back());
    }
  }

  void operator()(Overrides* field) const {
    if (!node_.IsNull() && !node_.IsMap()) throw WrongValue{};
    int budget = 2000;
    for (const auto& item : node_) (*field)[scalar(item.first)] = to_json(item.second, budget);
  }

 private:
  template <typename Number>
  Number in_range(Number value) const {
    const auto number = static_cast<double>(value);
    if (number < key_.minimum || number > key_.maximum) throw WrongValue{};
    return value;
  }

  const Key& key_;
  const YAML::Node& node_;
};

struct Formatter {
  std::string operator()(const std::string* field) const {
    if (field->empty()) return "null";
    std::string text = *field;
    for (std::size_t at = text.find("${"); at != std::string::npos; at = text.find("${", at + 3)) {
      text.insert(at, "\\");
    }
    const bool plain = std::ranges::all_of(text, [](unsigned char letter) {
      return std::isalnum(letter) != 0 || std::string_view("_-./").find(letter) != std::string_view::npos;
    });
    return plain && text.front() != '-' && lowercase(text) != "null" ? text : in_quotes(text);
  }
  std::string operator()(const bool* field) const { return *field ? "true" : "false"; }
  std::string operator()(Switch field) const { return (*this)(field.enabled); }
  std::string operator()(const std::int64_t* field) const { return std::to_string(*field); }
  std::string operator()(const double* field) const { return fmt::format("{}", *field); }
  std::string operator()(const Time* field) const { return to_string(*field); }

  template <typename T>
  std::string operator()(const std::optional<T>* field) const {
    if (*field) return (*this)(&**field);
    return std::is_same_v<T, Time> ? "never" : "auto";
  }

  template <typename T>
  std::string operator()(const std::vector<T>* field) const {
    std::vector<std::string> parts;
    parts.reserve(field->size());
    for (const T& item : *field) parts.push_back((*this)(&item));
    return "[" + join(parts) + "]";
  }

  std::string operator()(const Overrides* field) const {
    std::vector<std::string> parts;
    for (const auto& [name, json] : *field) parts.push_back((*this)(&name) + ": " + json);
    return "{" + join(parts) + "}";
  }
};

struct Describer {
  const Key& key;

  std::string range() const {
    if (std::isfinite(key.maximum)) return fmt::format(" from {} to {}", key.minimum, key.maximum);
    return std::isfinite(key.minimum) ? fmt::format(" of at least {}", key.minimum) : "";
  }
  std::string operator()(std::string*) const {
    if (key.choices.empty()) return "text";
    return (key.choices.size() > 1 ? "one of " : "") + join(key.choices);
  }
  std::string operator()(bool*) const { return "true or false"; }
  std::string operator()(Switch) const { return "a section (on, even if empty) or false"; }
  std::string operator()(std::int64_t*) const { return "a whole number" + range(); }
  std::string operator()(std::optional<std::int64_t>*) const { return "auto or a whole number" + range(); }
  std::string operator()(double*) const { return "a number" + range(); }
  std::string operator()(std::vector<std::string>*) const { return "a list of names"; }
  std::string operator()(std::vector<double>*) const { return "a list of numbers" + range(); }
  std::string operator()(Time*) const { return "a time such as 3ep or 500ba"; }
  std::string operator()(Interval*) const { return "never or a time such as 1ep or 500ba"; }
  std::string operator()(Overrides*) const { return "a map"; }
};

std::string describe_value(const YAML::Node& node) {
  if (node.IsScalar()) return "'" + node.Scalar() + "'";
  if (!node.IsSequence()) return "this section";
  std::vector<std::string> items;
  for (const YAML::Node& item : node) items.push_back(item.IsScalar() ? item.Scalar() : "...");
  return "[" + join(items) + "]";
}

}  // namespace

void read_value(const Key& key, const YAML::Node& value, const std::string& origin) {
  try {
    std::visit(Reader(key, value), key.field);
  } catch (const WrongValue&) {
    throw InputError("{}: '{}' must be {}, not {}", origin, key.name, describe_type(key),
                     describe_value(value));
  }
}

std::string format_value(const Key& key) { return std::visit(Formatter{}, key.field); }

std::string describe_type(const Key& key) { return std::visit(Describer{key}, key.field); }

std::optional<bool> parse_boolean(const std::string& text) {
  const std::string word = lowercase(text);
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  return std::nullopt;
}

}  // namespace lockstep
