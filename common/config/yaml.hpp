#pragma once

#include <string>
#include <vector>

#include "common/files.hpp"

// YAML text as a plain tree of bounded size. yaml-cpp stops here.
namespace lockstep {

struct Value {
  enum class Kind { null, text, list, map };

  Kind kind = Kind::null;
  std::string text{};
  bool quoted = false;         ///< so text, whatever it looks like
  std::vector<Value> items{};  ///< of a list or a map, with aliases expanded; a map's keys differ
  std::string key{};           ///< as an item of a map
  int line = 0;                ///< of its key, or else of itself

  bool is_null() const { return kind == Kind::null; }
  bool is_text() const { return kind == Kind::text; }
  bool is_list() const { return kind == Kind::list; }
  bool is_map() const { return kind == Kind::map; }
};

/// Text without quotes.
inline Value plain_value(std::string text) { return {.kind = Value::Kind::text, .text = std::move(text)}; }

/// Bounds nesting, and chains of `${}`.
inline constexpr int deepest_config = 32;
inline constexpr std::size_t most_config_bytes = 8'000'000;
inline constexpr std::size_t most_config_values = 250'000;

/// Counts what aliases or references expand to, which a few lines can make endless.
class Expansion {
 public:
  /// Throws an InputError that starts with `origin` once the limits are passed.
  void add(std::size_t values, std::size_t bytes, const std::string& origin);

 private:
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
};

/// A file of one document, or of none.
Value read_yaml_file(const fs::path& file);

/// An argument's value. Errors start with `origin`.
Value parse_yaml_value(const std::string& text, const std::string& origin);

/// " (...)" if the value has a word processor's quotes, spaces or encoding, or nothing.
std::string pasted_hint(const Value& value);

}  // namespace lockstep
