#include "worker/tokenizer/json_node.hpp"

#include <algorithm>
#include <limits>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_nesting.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {

struct JsonNode::Document {
  std::string file;
  nlohmann::json root;
};

JsonNode JsonNode::parse(std::string_view text, std::string file) {
  refuse_deep_json(text, file);
  auto document = std::make_shared<Document>();
  document->file = std::move(file);
  try {
    document->root = nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    if (error.byte > text.size()) {
      throw InputError("{} is truncated: its JSON breaks off after {} bytes", document->file, text.size());
    }
    throw InputError("{} is not valid JSON at byte {}", document->file, error.byte);
  } catch (const nlohmann::json::out_of_range&) {
    throw InputError("{} is not valid JSON: a number in it is too large", document->file);
  }
  if (!document->root.is_object()) throw InputError("{} must hold a JSON object", document->file);
  JsonNode node;
  node.value_ = &document->root;
  node.document_ = std::move(document);
  return node;
}

bool JsonNode::is_null() const { return is_missing() || value_->is_null(); }

bool JsonNode::is_string() const { return !is_missing() && value_->is_string(); }

bool JsonNode::is_object() const { return !is_missing() && value_->is_object(); }

bool JsonNode::is_list() const { return !is_missing() && value_->is_array(); }

JsonNode JsonNode::operator[](std::string_view key) const {
  std::string path = path_.empty() ? std::string(key) : path_ + "." + std::string(key);
  if (is_null()) return child(nullptr, std::move(path));
  expect(is_object(), "an object");
  const auto found = value_->find(key);
  return child(found == value_->end() ? nullptr : &*found, std::move(path));
}

std::vector<std::pair<std::string, JsonNode>> JsonNode::members() const {
  if (is_null()) return {};
  expect(is_object(), "an object");
  const std::string prefix = path_.empty() ? "" : path_ + ".";
  std::vector<std::pair<std::string, JsonNode>> members;
  members.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
    members.emplace_back(key, child(&value, prefix + key));
  }
  return members;
}

std::vector<JsonNode> JsonNode::items() const {
  if (is_null()) return {};
  expect(is_list(), "a list");
  std::vector<JsonNode> items;
  items.reserve(value_->size());
  for (const auto& item : *value_) items.push_back(child(&item, fmt::format("{}[{}]", path_, items.size())));
  return items;
}

JsonNode JsonNode::item(std::size_t index) const {
  expect(is_list(), "a list");
  return child(index < value_->size() ? &(*value_)[index] : nullptr, fmt::format("{}[{}]", path_, index));
}

const nlohmann::json& JsonNode::value() const {
  static const nlohmann::json null;
  return is_missing() ? null : *value_;
}

const std::string& JsonNode::string() const {
  expect(is_string(), "a string");
  return value_->get_ref<const std::string&>();
}

std::string JsonNode::string_or(std::string_view fallback) const {
  return is_null() ? std::string(fallback) : string();
}

const std::string& JsonNode::character() const {
  expect(to_utf32(string()).size() == 1, "one character");
  return string();
}

bool JsonNode::boolean_or(bool fallback) const {
  if (is_null()) return fallback;
  expect(value_->is_boolean(), "true or false");
  return value_->get<bool>();
}

double JsonNode::number() const {
  expect(!is_missing() && value_->is_number(), "a number");
  return value_->get<double>();
}

std::int32_t JsonNode::index() const {
  constexpr std::uint64_t largest = std::numeric_limits<std::int32_t>::max();
  expect(!is_missing() && value_->is_number_unsigned() && value_->get<std::uint64_t>() <= largest,
         "a whole number from 0 to 2147483647");
  return value_->get<std::int32_t>();
}

void JsonNode::allow_only(std::initializer_list<std::string_view> keys) const {
  for (const auto& [key, member] : members()) {
    if (std::ranges::find(keys, key) == keys.end()) member.fail("is an option that is not supported");
  }
}

void JsonNode::refuse(std::string_view supported) const {
  fail(fmt::format("is '{}', which is not supported (supported: {})", string(), supported));
}

void JsonNode::fail(std::string_view problem) const {
  throw InputError("{}: '{}' {}", document_ ? document_->file : "tokenizer", path_, problem);
}

JsonNode JsonNode::child(const nlohmann::json* value, std::string path) const {
  JsonNode node;
  node.document_ = document_;
  node.value_ = value;
  node.path_ = std::move(path);
  return node;
}

void JsonNode::expect(bool holds, std::string_view kind) const {
  if (!holds) fail(is_missing() ? "is missing" : "must be " + std::string(kind));
}

}  // namespace lockstep::tokenization
