#include "worker/prompts/conversation.hpp"

#include <algorithm>
#include <utility>

#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::prompts {
namespace {

using table::BadRow;

constexpr std::size_t most_turns = 1000;

std::string role_of(const std::string& speaker, std::size_t number) {
  std::string name = lowercase(trim(speaker));
  if (name == "human") return "user";
  if (name == "gpt" || name == "function_call") return "assistant";
  if (is_one_of(name, {"observation", "function", "function_response", "ipython"})) return "tool";
  if (is_one_of(name, {"system", "user", "assistant", "tool"})) return name;
  throw BadRow(
      "turn {} has the role '{}'; the roles are system, user (or human), assistant (or gpt), function_call "
      "and "
      "tool (or observation)",
      number, excerpt(speaker));
}

/// From a list of parts such as {"type": "text", "text": "Hello"}.
std::string join_parts(const Json& parts, std::size_t number) {
  std::string text;
  for (const Json& part : parts) {
    const Json type = part.is_object() ? part.value("type", Json()) : Json();
    const Json own =
        type == "text" ? part.value("text", part.value("value", part.value("content", Json()))) : Json();
    if (!own.is_string())
      throw BadRow("turn {} has a part that is not text: {}", number, excerpt(part.dump()));
    for (const char* key : {"weight", "train"}) {
      if (!part.value(key, Json()).is_null())
        throw BadRow("a part of turn {} has its own '{}', but a turn is learned whole or not at all", number,
                     key);
    }
    text += own.get<std::string>();
  }
  return text;
}

/// A tool may answer with any JSON, which a list of parts is not.
bool is_tools_data(const Json& content) {
  const auto is_part = [](const Json& it) {
    return it.contains("type") && it["type"].is_string() &&
           is_one_of(it["type"].get<std::string>(), {"text", "image", "image_url", "audio", "video", "file"});
  };
  if (content.is_array()) return content.empty() || !std::ranges::all_of(content, is_part);
  return !content.is_string() && !content.is_null();
}

/// The text of ShareGPT's `function_call` is the JSON of its calls, which may follow reasoning.
void read_written_calls(Json& item, Json written, std::size_t number) {
  constexpr std::string_view opening = "<think>";
  constexpr std::string_view closing = "</think>";
  const std::string text = written.is_string() ? written.get<std::string>() : "";
  if (const std::size_t end = text.find(closing); text.starts_with(opening) && end != std::string::npos) {
    const std::string_view reasoning =
        trim(std::string_view(text).substr(opening.size(), end - opening.size()));
    if (!reasoning.empty()) item["reasoning_content"] = reasoning;
    written = text.substr(end + closing.size());
  }
  item["tool_calls"] = read_calls(std::move(written), number);
}

bool is_calls_key(const std::string& key) {
  return is_one_of(table::column_key(key), {"toolcalls", "toolcall", "functioncalls", "functioncall"});
}

/// Whether a value has calls at any depth: under their usual key, as in LangChain's `additional_kwargs`, or
/// in the shape of a name with arguments.
bool holds_calls(const Json& value) {
  if (!value.is_structured()) return false;
  for (const auto& [key, inner] : value.items()) {
    if (is_calls_key(key) && inner.is_structured() && !inner.empty()) return true;
    if (is_one_of(key, {"arguments", "parameters", "args", "input"}) && value.contains("name")) return true;
    if (holds_calls(inner)) return true;
  }
  return false;
}

/// Leaves a turn's calls under `tool_calls`, whichever key had them.
void gather_calls(Json& item, const std::string& role, std::size_t number) {
  Json calls = Json::array();
  std::vector<std::string> keys;
  for (const auto& [key, value] : item.items()) {
    if (is_calls_key(key)) keys.push_back(key);
  }
  for (const std::string& key : keys) {
    if (role != "assistant")
      throw BadRow("turn {} has '{}', but only the assistant calls tools", number, key);
    for (Json& call : read_calls(item[key], number)) calls.push_back(std::move(call));
    item.erase(key);
  }
  if (!calls.empty()) item["tool_calls"] = std::move(calls);
  if (item.contains("tool_call_id") && role != "tool")
    throw BadRow("turn {} has a 'tool_call_id', but not the role 'tool'; {}", number, how_to_ignore);
}

/// For an answer without `tool_calls`, which may have its calls under a key that no template reads.
void refuse_hidden_answer(const Json& item, bool has_text, std::size_t number) {
  for (const auto& [key, value] : item.items()) {
    if (has_text ? holds_calls(value) : value.is_structured() && !value.empty()) {
      throw BadRow("turn {} has no 'tool_calls', but '{}', which would not be learned; {}", number,
                   excerpt(key), how_to_ignore);
    }
  }
}

/// Other keys stay, for a template that reads them. Parquet gives every turn every key, so empty ones go.
Json read_turn(const Json& given, std::size_t number, std::span<const std::string> ignored) {
  const bool is_sharegpt = given.contains("from") && !given.contains("role");
  const char* speaker = is_sharegpt ? "from" : "role";
  const char* said =
      is_sharegpt || (given.contains("value") && !given.contains("content")) ? "value" : "content";
  if (!given.contains(speaker) || !given[speaker].is_string())
    throw BadRow("turn {} has no text under '{}'", number, speaker);
  Json item = Json::object();
  for (const auto& [key, value] : given.items()) {
    if (key == speaker || key == said ||
        !(value.empty() || is_empty_text(value) || std::ranges::count(ignored, key) > 0))
      item[key] = value;
  }
  for (const auto& [key, meaning] :
       {std::pair{"refusal", "a refusal"}, {"audio", "a sound"}, {"train_detail", "weights for its parts"}}) {
    if (item.contains(key))
      throw BadRow("turn {} has {} under '{}', which Lockstep cannot learn from; {}", number, meaning, key,
                   how_to_ignore);
  }
  const std::string role = role_of(item[speaker].get<std::string>(), number);
  gather_calls(item, role, number);
  Json content = item.value(said, Json());
  if (lowercase(trim(item[speaker].get<std::string>())) == "function_call" && !item.contains("tool_calls"))
    read_written_calls(item, std::exchange(content, Json()), number);
  if (content.is_null() && item.contains("tool_calls")) content = "";
  if (role == "tool" && is_tools_data(content)) content = python_json(content);
  if (content.is_array()) content = join_parts(content, number);
  if (!content.is_string()) throw BadRow("turn {} has no text under '{}'", number, said);
  item[said] = content;
  if (role == "assistant" && !item.contains("tool_calls"))
    refuse_hidden_answer(item, !is_empty_text(content), number);
  item.update(turn(role, content.get<std::string>()));
  return item;
}

/// Discarded if the cell is not JSON. A single turn becomes a list of one.
Json parse(const std::string& cell) {
  Json parsed = parse_json(cell);
  return parsed.contains("role") || parsed.contains("from") ? Json::array({std::move(parsed)}) : parsed;
}

}  // namespace

Json turn(std::string_view role, std::string_view content) { return {{"role", role}, {"content", content}}; }

Conversation read_conversation(const std::string& cell, std::span<const std::string> ignored) {
  Json turns = parse(cell);
  if (!turns.is_array()) {
    throw BadRow("a conversation must be a JSON list of {{role, content}} or {{from, value}}, not '{}'",
                 excerpt(cell));
  }
  if (turns.empty() || turns.size() > most_turns)
    throw BadRow("a conversation must have 1 to {} turns, not {}", most_turns, turns.size());
  for (std::size_t at = 0; at < turns.size(); ++at) turns[at] = read_turn(turns[at], at + 1, ignored);
  return turns;
}

bool is_conversation(const std::string& cell) {
  // As pandas writes one into a CSV file. It cannot be read, but must not pass for a text.
  if (cell.starts_with("[{'role': ") || cell.starts_with("[{'from': ") || cell.starts_with("[{'content': "))
    return true;
  if (!cell.starts_with('[') && !cell.starts_with('{')) return false;
  const Json turns = parse(cell);
  if (!turns.is_array() || turns.empty()) return false;
  const Json& first = turns[0];
  return (first.contains("role") && (first.contains("content") || first.contains("tool_calls"))) ||
         (first.contains("from") && first.contains("value"));
}

Conversation read_history(const std::string& cell) {
  const Json pairs = parse(cell);
  const auto is_pair = [](const Json& it) {
    return it.is_array() && it.size() == 2 && it[0].is_string() && it[1].is_string();
  };
  if (!pairs.is_array() || 2 * pairs.size() > most_turns || !std::ranges::all_of(pairs, is_pair)) {
    throw BadRow(
        "'history' must be a JSON list of up to {} pairs of an instruction and its response, not '{}'; {}",
        most_turns / 2, excerpt(cell), how_to_ignore);
  }
  Conversation turns = Conversation::array();
  for (const Json& pair : pairs) {
    turns.push_back(turn("user", pair[0].get<std::string>()));
    turns.push_back(turn("assistant", pair[1].get<std::string>()));
  }
  return turns;
}

bool is_wanted(const Json& turn, std::size_t number) {
  bool wanted = true;
  for (const std::string key : {"weight", "train", "training", "loss", "label", "mask", "masked"}) {
    if (!turn.contains(key) || ((key == "label" || key == "mask") && !turn[key].is_boolean())) continue;
    const Json& value = turn[key];
    if (!value.is_boolean() && value != 0 && value != 1)
      throw BadRow("turn {} has the '{}' {}, but a turn is learned or not, by 1 or 0; {}", number, key,
                   excerpt(value.dump()), how_to_ignore);
    const bool learns = (value == true || value == 1) != key.starts_with("mask");
    if (learns && turn["role"] != "assistant") {
      throw BadRow(
          "turn {} is to be learned by its '{}', but only the assistant's turns are, or with "
          "causal_lm.response_loss_only: false all; {}",
          number, key, how_to_ignore);
    }
    wanted = wanted && learns;
  }
  return wanted;
}

}  // namespace lockstep::prompts
