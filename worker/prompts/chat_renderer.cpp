#include "worker/prompts/chat_renderer.hpp"

#include <algorithm>

#include "worker/prompts/jinja/render.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::prompts {
namespace {

constexpr std::string_view use_chatml =
    "causal_lm.chat_template: chatml lays out tools, their calls and results, and reasoning";

bool has_text(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Puts a mark into each part of a turn that must not get lost.
class Marks {
 public:
  Marks(Json& turn, bool with_reasoning) {
    if (turn["role"] == "tool") mark(turn["content"], "the role 'tool'");
    if (turn.contains("tool_calls")) mark_calls(turn);
    if (!with_reasoning) return;
    for (const char* key : reasoning_keys) {
      if (turn.contains(key) && turn[key].is_string()) mark(turn[key], fmt::format("'{}'", key));
    }
    if (turn["role"] != "assistant" || !turn["content"].is_string()) return;
    auto& content = turn["content"].get_ref<std::string&>();
    const std::size_t end = content.find("</think>");
    const std::size_t start = content.starts_with("<think>") ? std::string_view("<think>").size() : 0;
    if (end != std::string::npos && !is_blank(content.substr(start, end - start)))
      content.insert(end, next("reasoning before </think>"));
  }

  bool empty() const { return parts_.empty(); }
  const std::string& first() const { return parts_.front(); }

  /// The first part whose mark `text` lacks.
  std::optional<std::string> missing_from(std::string_view text) const {
    for (std::size_t at = 0; at < parts_.size(); ++at) {
      if (!has_text(text, mark_of(at))) return parts_[at];
    }
    return std::nullopt;
  }

 private:
  static std::string mark_of(std::size_t number) { return fmt::format("LockstepMark{}x", number); }
  std::string next(std::string part) {
    parts_.push_back(std::move(part));
    return mark_of(parts_.size() - 1);
  }
  void mark(Json& text, std::string part) { text.get_ref<std::string&>() += next(std::move(part)); }

  void mark_calls(Json& turn) {
    for (Json& call : turn["tool_calls"]) {
      const bool is_first = &call == &turn["tool_calls"].front();
      mark(call["function"]["name"],
           is_first ? "a tool call ('tool_calls' or 'function_call')" : "several tool calls");
      Json& arguments = call["function"]["arguments"];
      const std::string own = next("a tool call with arguments");
      arguments = arguments.is_string() ? Json(python_json({{own, own}})) : Json{{own, own}};
    }
    if (turn["content"].is_string() && !is_blank(turn["content"].get_ref<const std::string&>()))
      mark(turn["content"], "text beside a tool call");
  }

  std::vector<std::string> parts_;
};

}  // namespace

ChatRenderer::ChatRenderer(const std::string& source, const Tokenizer& tokenizer)
    : tree_(jinja::parse(source)), tokens_(tokenizer.special_tokens()) {
  for (const char* key : reasoning_keys) {
    Chat chat{Conversation::array({turn("user", "a"), turn("assistant", "b")})};
    chat.turns[1][key] = "c";
    if (!find_loss(chat, 1, true)) reasoning_keys_.emplace_back(key);
  }
  find_call_form();
}

/// The plainest form in which the template keeps a call, and its result too if one does.
void ChatRenderer::find_call_form() {
  const Chat sample = sample_call();
  std::optional<CallForm> keeps_call;
  for (unsigned choice = 0; choice < 8; ++choice) {
    form_ = {(choice & 1U) != 0, (choice & 2U) != 0, (choice & 4U) != 0};
    const Chat chat = adapted(sample);
    if (find_loss(chat, 1, false)) continue;
    if (!find_loss(chat, 2, false)) return;
    keeps_call = keeps_call.value_or(form_);
  }
  form_ = keeps_call.value_or(CallForm{});
}

void ChatRenderer::adapt_calls(Conversation& turns) const {
  std::vector<const Json*> calls;
  std::size_t answered = 0;
  for (Json& it : turns) {
    if (it["role"] == "tool" && form_.has_ids && answered < calls.size()) {
      const Json& call = *calls[answered++];
      if (it.emplace("tool_call_id", Json(call["id"])).second)
        it.emplace("name", Json(call["function"]["name"]));
    }
    if (!it.contains("tool_calls")) continue;
    if (form_.has_null_content && is_empty_text(it["content"])) it["content"] = nullptr;
    answered = calls.size();
    for (Json& call : it["tool_calls"]) {
      if (form_.has_ids)
        call.emplace("id", fmt::format("call{:05}", calls.size()));  // Mistral's have 9 letters
      if (form_.has_text_arguments)
        call["function"]["arguments"] = python_json(call["function"]["arguments"]);
      calls.push_back(&call);
    }
  }
}

Chat ChatRenderer::adapted(Chat chat) const {
  for (Json& it : chat.turns) {
    for (const char* key : reasoning_keys) {
      if (!it.contains(key) || reasoning_keys_.empty() || std::ranges::count(reasoning_keys_, key) > 0)
        continue;
      const Json reasoning = it[key];
      if (*it.emplace(reasoning_keys_[0], Json(reasoning)).first == reasoning) it.erase(key);
    }
  }
  adapt_calls(chat.turns);
  return chat;
}

std::string ChatRenderer::text_of(const Chat& chat, std::size_t count, bool asks) const {
  Json variables = tokens_;
  variables["add_generation_prompt"] = asks;
  variables["documents"] = nullptr;
  variables["tools"] = chat.tools;
  variables["messages"] =
      Conversation(chat.turns.begin(), chat.turns.begin() + static_cast<std::ptrdiff_t>(count));
  return jinja::render(tree_, variables, chat.now);
}

std::optional<ChatRenderer::Loss> ChatRenderer::find_loss(const Chat& chat, std::size_t at,
                                                          bool training) const {
  Json marked = chat.turns[at];
  const Marks marks(marked, training);
  if (marks.empty()) return std::nullopt;
  Chat trial = chat;
  trial.turns[at] = marked;
  try {
    const std::optional<std::string> lost =
        marks.missing_from(text_of(trial, at + 1, marked["role"] != "assistant"));
    return lost ? std::optional(Loss{*lost}) : std::nullopt;
  } catch (const jinja::Fault& fault) {
    return Loss{marks.first(), fault.problem};
  }
}

void ChatRenderer::require_place_for_tools(const Chat& chat) const {
  if (chat.tools.is_null()) return;
  // Some templates write the tools only beside the last question, so the trial ends with the first.
  std::size_t count = chat.turns.size();
  for (std::size_t at = count; at-- > 0;) {
    if (chat.turns[at]["role"] == "user") count = at + 1;
  }
  Chat trial = chat;
  const std::string mark = "LockstepMark";
  trial.tools.back()["function"]["name"] = mark;
  if (has_text(text_of(trial, count, true), mark)) return;
  throw table::BadRow(
      "this row has 'tools' (or 'functions'), for which the chat template has no place; {}; {}", use_chatml,
      how_to_ignore);
}

void ChatRenderer::require_place_for_key(const Chat& chat, const char* key) const {
  // A result's name only repeats its call's.
  const auto has_key = [&](const Json& it) { return it.contains(key) && it["role"] != "tool"; };
  const auto first = std::ranges::find_if(chat.turns, has_key);
  if (first == chat.turns.end()) return;
  Chat without = chat;
  for (Json& it : without.turns) {
    if (has_key(it)) it.erase(key);
  }
  try {
    if (text_of(without, chat.turns.size(), false) != text_of(chat, chat.turns.size(), false)) return;
  } catch (const jinja::Fault&) {
    return;
  }
  throw table::BadRow(
      "turn {} has '{}', for which the chat template has no place; put it into the turn's text, or {}",
      first - chat.turns.begin() + 1, key, how_to_ignore);
}

void ChatRenderer::require_places(const Chat& chat, bool training) const {
  require_place_for_tools(chat);
  for (std::size_t at = 0; at < chat.turns.size(); ++at) {
    if (const std::optional<Loss> loss = find_loss(chat, at, training)) {
      const bool is_key = loss->what.starts_with('\'');
      throw table::BadRow("turn {} has {}, {}; {}{}{}", at + 1, loss->what,
                          loss->fault.empty() ? "for which the chat template has no place"
                                              : "and the chat template fails there (" + loss->fault + ")",
                          use_chatml, is_key ? "; " : "", is_key ? how_to_ignore : "");
    }
    for (const char* key : reasoning_keys) {
      if (training && chat.turns[at].contains(key) && !chat.turns[at][key].is_string())
        require_place_for_key(chat, key);
    }
  }
  if (!training) return;
  for (const char* key : {"name", "tools"}) require_place_for_key(chat, key);
}

Chat sample_call() {
  Json call = turn("assistant", "");
  call["tool_calls"] = read_calls(R"({"name": "f", "arguments": {"x": "y"}})", 2);
  return {Conversation::array({turn("user", "a"), call, turn("tool", "b")}),
          read_tools(R"({"name": "f", "description": "d", "parameters": {"type": "object", "required": ["x"],
                         "properties": {"x": {"type": "string", "description": "d"}}}})")};
}

}  // namespace lockstep::prompts
