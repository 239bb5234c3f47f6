#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <nlohmann/json_fwd.hpp>

namespace lockstep::tokenization {

/// A value in a JSON file that knows its place there. Reading it as the wrong type throws an InputError
/// that names the file and the key. A missing value reads as null. Nodes keep their document alive.
class JsonNode {
 public:
  JsonNode() = default;
  /// Parses a file that holds one object. `file` is its name in messages.
  static JsonNode parse(std::string_view text, std::string file);

  bool is_missing() const { return value_ == nullptr; }
  bool is_null() const;
  bool is_string() const;
  bool is_object() const;
  bool is_list() const;

  /// A member of this object; null has every member missing.
  JsonNode operator[](std::string_view key) const;
  /// The members of an object, sorted by key; null has none.
  std::vector<std::pair<std::string, JsonNode>> members() const;
  /// The items of a list; null has none.
  std::vector<JsonNode> items() const;
  /// One item of a list. To read a long list, go through value(), and come here to report a fault.
  JsonNode item(std::size_t index) const;

  /// Null if it is missing.
  const nlohmann::json& value() const;
  const std::string& string() const;
  std::string string_or(std::string_view fallback) const;
  /// A string of one character.
  const std::string& character() const;
  bool boolean_or(bool fallback) const;
  double number() const;
  /// A whole number that is not negative and fits a token id.
  std::int32_t index() const;

  /// Refuses any member but `keys`: an option that we do not know might change the ids.
  void allow_only(std::initializer_list<std::string_view> keys) const;
  /// Refuses this string, naming the `supported` ones.
  [[noreturn]] void refuse(std::string_view supported) const;
  /// Throws "FILE: 'KEY' PROBLEM".
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  JsonNode child(const nlohmann::json* value, std::string path) const;
  void expect(bool holds, std::string_view kind) const;

  struct Document;
  std::shared_ptr<const Document> document_;
  const nlohmann::json* value_ = nullptr;
  std::string path_;
};

}  // namespace lockstep::tokenization
