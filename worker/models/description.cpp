#include "worker/models/description.hpp"

#include <algorithm>
#include <array>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "common/json_nesting.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/models/families/families.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr std::int64_t largest_size = 1 << 24;

constexpr std::array<std::pair<const char*, Activation>, 7> activations{
    {{"gelu", Activation::gelu},
     {"gelu_new", Activation::gelu_tanh},
     {"gelu_pytorch_tanh", Activation::gelu_tanh},
     {"relu", Activation::relu},
     {"silu", Activation::silu},
     {"swish", Activation::silu},
     {"tanh", Activation::tanh}}};

bool is_within(const json& value, std::int64_t low) {
  return value.is_number_integer() && value >= low && value <= largest_size;
}

std::string outermost(const std::string& key) { return key.substr(0, key.find('.')); }

bool is_among(const json& value, const std::vector<std::string>& choices) {
  return value.is_string() && std::ranges::find(choices, value.get<std::string>()) != choices.end();
}

}  // namespace

ModelDescription::ModelDescription(const std::string& text,
                                   const std::map<std::string, std::string>& overrides, std::string origin)
    : json_(std::make_unique<json>()), origin_(std::move(origin)) {
  refuse_deep_json(text, origin_);
  try {
    *json_ = json::parse(text);
    if (!json_->is_object()) throw InputError("{} is not a JSON object", origin_);
    for (const auto& [key, value] : overrides) {
      overrides_.emplace(outermost(key), json_->contains(outermost(key)));
      set(key, json::parse(value));
    }
  } catch (const json::exception& error) {
    throw InputError("{} is not valid JSON: {}", origin_, error.what());
  }
}

ModelDescription::ModelDescription(ModelDescription&&) noexcept = default;
ModelDescription& ModelDescription::operator=(ModelDescription&&) noexcept = default;
ModelDescription::~ModelDescription() = default;

std::string ModelDescription::model_type() {
  if (!has("model_type")) throw InputError("{} has no model_type", origin_);
  if (stored("model_type") == "gemma3") {
    throw InputError(
        "{} is a Gemma 3 that also reads images; save its language model alone, with transformers' "
        "Gemma3ForCausalLM",
        origin_);
  }
  const std::string type = choice("model_type", model_types());
  // MosaicBERT's authors save it as a BERT, with their code beside it.
  const std::string mark = "alibi_starting_size";
  const bool marked = is_overridden(mark) ? overrides_.at(mark) : json_->contains(mark);
  return type == "bert" && marked ? "mosaic_bert" : type;
}

Architecture ModelDescription::architecture() {
  Architecture result = read_family(*this);
  if (has("quantization_config") && !is_stored_in_nf4())
    refuse("quantization_config", "absent, or bitsandbytes' NF4; name the model that was quantised instead");
  check_overrides();
  if (result.pad_id >= result.vocab_size) refuse("pad_token_id", "below vocab_size");
  if (result.max_length() < 1) refuse("max_position_embeddings", "above pad_token_id + 1");
  return result;
}

void ModelDescription::check_overrides() {
  for (const auto& [key, in_file] : overrides_) {
    if (known_.contains(key)) continue;
    if (!in_file) {
      const std::vector<std::string> known(known_.begin(), known_.end());
      const std::string hint = did_you_mean(key, known);
      throw InputError("unknown key 'model.model_config.{}'{}", key,
                       hint.empty() ? "; this model type has " + join(known) : hint);
    }
    log::warning("'model.model_config.{}' has no effect on training", key);
    known_.insert(key);
  }
}

void ModelDescription::set(const std::string& key, const json& value) {
  json* node = json_.get();
  for (const std::string& part : split(key, '.')) {
    if (!node->is_object()) *node = json::object();
    node = &(*node)[part];
  }
  *node = value;
}

json ModelDescription::stored(const std::string& key) const {
  const json* value = locate(key);
  return value == nullptr ? json() : *value;
}

void ModelDescription::forget(const std::string& key) {
  if (!is_overridden(key)) json_->erase(key);
}

const json* ModelDescription::locate(const std::string& key) const {
  const json* node = json_.get();
  std::string path;
  for (const std::string& part : split(key, '.')) {
    if (!node->is_object() && !node->is_null()) refuse(path, "an object");
    if (!node->contains(part)) return nullptr;
    node = &node->at(part);
    path += (path.empty() ? "" : ".") + part;
  }
  return node;
}

const json* ModelDescription::find(const std::string& key) {
  known_.insert(outermost(key));
  const json* value = locate(key);
  return value == nullptr || value->is_null() ? nullptr : value;
}

bool ModelDescription::is_none(const std::string& key) {
  const json* value = find(key);
  return value == nullptr ? locate(key) != nullptr : *value == -1;
}

void ModelDescription::refuse(const std::string& key, const std::string& expectation) const {
  const json* value = locate(key);
  throw InputError("{}: {} is {}, but must be {}",
                   is_overridden(outermost(key)) ? "model.model_config" : origin_, key,
                   value == nullptr ? "not set" : value->dump(), expectation);
}

std::int64_t ModelDescription::size(const std::string& key, std::int64_t fallback) {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!is_within(*value, 1)) refuse(key, fmt::format("a whole number from 1 to {}", largest_size));
  return *value;
}

std::int64_t ModelDescription::count(const std::string& key, std::int64_t fallback) {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!is_within(*value, 0)) refuse(key, fmt::format("a whole number from 0 to {}", largest_size));
  return *value;
}

std::optional<std::int64_t> ModelDescription::size_or_none(const std::string& key,
                                                           std::optional<std::int64_t> fallback) {
  if (is_none(key)) return std::nullopt;
  return has(key) ? size(key, 0) : fallback;
}

std::optional<std::int64_t> ModelDescription::token_id(const std::string& key,
                                                       std::optional<std::int64_t> fallback) {
  const json* value = find(key);
  if (is_none(key)) return std::nullopt;
  if (value == nullptr) return fallback;
  if (!is_within(*value, 0)) refuse(key, "a token id");
  return value->get<std::int64_t>();
}

double ModelDescription::positive(const std::string& key, double fallback) {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_number() || *value <= 0) refuse(key, "a positive number");
  return *value;
}

std::optional<double> ModelDescription::positive_or_none(const std::string& key,
                                                         std::optional<double> fallback) {
  if (is_none(key)) return std::nullopt;
  return has(key) ? positive(key, 0) : fallback;
}

double ModelDescription::probability(const std::string& key, double fallback) {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_number() || *value < 0 || *value >= 1) refuse(key, "a number from 0 to below 1");
  return *value;
}

bool ModelDescription::flag(const std::string& key, bool fallback) {
  const json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) refuse(key, "true or false");
  return *value;
}

std::string ModelDescription::choice(const std::string& key, const std::vector<std::string>& choices) {
  const json* value = find(key);
  if (value == nullptr) return choices.front();
  if (!is_among(*value, choices)) refuse(key, "one that Lockstep supports: " + join(choices));
  return *value;
}

std::vector<std::string> ModelDescription::choice_list(const std::string& key,
                                                       const std::vector<std::string>& choices,
                                                       std::int64_t count) {
  const json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || std::ssize(*list) != count ||
      !std::ranges::all_of(*list, [&](const json& value) { return is_among(value, choices); })) {
    refuse(key, fmt::format("a list of {}, each {}", count, join(choices, " or ")));
  }
  return *list;
}

std::vector<double> ModelDescription::number_list(const std::string& key, std::int64_t count) {
  const json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array() || std::ssize(*list) < count ||
      !std::ranges::all_of(*list, [](const json& value) { return value.is_number() && value >= 0; }))
    refuse(key, fmt::format("a list of {} numbers, none of them negative", count));
  return {list->begin(), list->begin() + count};
}

Activation ModelDescription::activation(const std::string& key, Activation fallback) {
  if (!has(key)) return fallback;
  std::vector<std::string> names;
  names.reserve(activations.size());
  for (const auto& entry : activations) names.emplace_back(entry.first);
  return activations.at(std::ranges::find(names, choice(key, names)) - names.begin()).second;
}

void ModelDescription::expect_members(const std::string& key, const std::vector<std::string>& members) {
  const json* object = find(key);
  if (object == nullptr) return;
  for (const auto& member : object->items()) {
    if (!is_among(member.key(), members)) refuse(key, "an object with no keys but " + join(members));
  }
}

}  // namespace lockstep
