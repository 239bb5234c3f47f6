#include "worker/prompts/layouts.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "worker/prompts/token_traits.hpp"

namespace lockstep::prompts {
namespace {

/// Saved models have it, so it must stay.
constexpr std::string_view mark = "{#- Lockstep layout: ";

void require_tokens(const std::string& name, const std::vector<std::string>& tokens,
                    const Tokenizer& tokenizer) {
  for (const std::string& token : tokens) {
    const auto id = first_special_token(tokenizer, token);
    if (id && tokenizer.token(*id) == token) continue;
    throw InputError(
        "causal_lm.chat_template: {} needs the special token {}, which the tokenizer lacks; choose `plain`, "
        "or set tokenizer.special_tokens.additional_special_tokens: {}",
        name, token, nlohmann::json(tokens).dump());
  }
}

/// Adds the BOS and the EOS, unless the layout spells them.
Layout completed(Layout layout, const Tokenizer& tokenizer) {
  if (!first_special_token(tokenizer, layout.assistant.suffix))
    layout.assistant.suffix += tokenizer.token(end_of_text(tokenizer));
  const std::string bos = leading_text(tokenizer);
  if (bos.empty() || layout.user.prefix.starts_with(bos)) return layout;
  // A tokenizer may put a space before a text, but not after a BOS that is part of it.
  const std::string text = layout.user.prefix + "a";
  Ids expected = leading_ids(tokenizer);
  std::ranges::copy(tokenizer.encode_plain(text), std::back_inserter(expected));
  const bool needs_space =
      tokenizer.encode_plain(bos + text) != expected && tokenizer.encode_plain(bos + " " + text) == expected;
  layout.start = needs_space ? bos + " " : bos;
  return layout;
}

Layout with_headers(std::string name, const std::string& before, const std::string& after,
                    const std::string& suffix) {
  const auto affixes = [&](const char* role) { return Affixes{before + role + after, suffix}; };
  return {std::move(name), "", affixes("system"), affixes("user"), affixes("assistant")};
}

Layout of_roles(const CausalLmConfig& config) {
  const auto text = [&](const std::string& key) {
    const auto found = config.chat_roles.find(key);
    if (found == config.chat_roles.end()) return std::string();
    const auto json = nlohmann::json::parse(found->second, nullptr, false);
    if (!json.is_string()) throw InputError("causal_lm.chat_template.{} is not valid UTF-8", key);
    return json.get<std::string>();
  };
  const auto affixes = [&](const std::string& role) {
    return Affixes{text(role + ".prefix"), text(role + ".suffix")};
  };
  return {"roles", "", affixes("system"), affixes("user"), affixes("assistant")};
}

/// The turns of a layout that has_tools. Tools follow the system's text, and results are the user's turn.
std::string turns_with_tools(const Layout& layout) {
  return fmt::format(
      R"({{%- if tools -%}}
  {{{{- {system} -}}}}
  {{{{- messages[0].content + "\n\n" if messages and messages[0].role == "system" -}}}}
  {{{{- "These functions are at hand:\n<tools>\n" + tools | map("tojson") | join("\n") + "\n</tools>\n" -}}}}
  {{{{- "To use one, write its name and arguments as a JSON object between <tool_call> and </tool_call>." -}}}}
  {{{{- {system_end} -}}}}
{{%- endif -%}}
{{%- for message in messages -%}}
  {{%- if message.role == "system" -%}}
    {{{{- {system} + message.content + {system_end} if not (tools and loop.first) -}}}}
  {{%- elif message.role == "user" -%}}
    {{{{- {user} + message.content + {user_end} -}}}}
  {{%- elif message.role == "assistant" -%}}
    {{{{- {assistant} -}}}}
    {{{{- "<think>\n" + message.reasoning_content + "\n</think>\n\n" if message.reasoning_content -}}}}
    {{{{- message.content or "" -}}}}
    {{%- for call in message.tool_calls or [] -%}}
      {{%- set function = call.function or call -%}}
      {{{{- "\n" if message.content or not loop.first -}}}}
      {{{{- '<tool_call>\n{{"name": ' + function.name | tojson + ', "arguments": ' -}}}}
      {{{{- function.arguments if function.arguments is string else function.arguments | tojson -}}}}
      {{{{- "}}\n</tool_call>" -}}}}
    {{%- endfor -%}}
    {{{{- {assistant_end} -}}}}
  {{%- elif message.role == "tool" -%}}
    {{{{- {user} if loop.first or loop.previtem.role != "tool" else "\n" -}}}}
    {{{{- "<tool_response>\n" + message.content + "\n</tool_response>" -}}}}
    {{{{- {user_end} if loop.last or loop.nextitem.role != "tool" -}}}}
  {{%- else -%}}
    {{{{- raise_exception("The roles are system, user, assistant and tool") -}}}}
  {{%- endif -%}}
{{%- endfor -%}})",
      fmt::arg("system", jinja_string(layout.system.prefix)),
      fmt::arg("system_end", jinja_string(layout.system.suffix)),
      fmt::arg("user", jinja_string(layout.user.prefix)),
      fmt::arg("user_end", jinja_string(layout.user.suffix)),
      fmt::arg("assistant", jinja_string(layout.assistant.prefix)),
      fmt::arg("assistant_end", jinja_string(layout.assistant.suffix)));
}

std::string plain_turns(const Layout& layout) {
  const auto around = [&](const Affixes& affixes) {
    return fmt::format("{{{{- {} + message.content{} + {} -}}}}", jinja_string(affixes.prefix),
                       layout.trims ? " | trim" : "", jinja_string(affixes.suffix));
  };
  return fmt::format(R"({{%- for message in messages -%}}
  {{%- if message.role == "system" -%}}
    {}
  {{%- elif message.role == "user" -%}}
    {}
  {{%- elif message.role == "assistant" -%}}
    {}
  {{%- else -%}}
    {{{{- raise_exception("The roles are system, user and assistant") -}}}}
  {{%- endif -%}}
{{%- endfor -%}})",
                     around(layout.system), around(layout.user), around(layout.assistant));
}

}  // namespace

Layout make_layout(const std::string& name, const CausalLmConfig& config, const Tokenizer& tokenizer) {
  Layout layout{name, "", {"", "\n\n"}};
  if (name == "llama3") {
    require_tokens(name, {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"},
                   tokenizer);
    layout = with_headers(name, "<|start_header_id|>", "<|end_header_id|>\n\n", "<|eot_id|>");
    layout.start = "<|begin_of_text|>";
    layout.trims = true;
    return layout;
  }
  if (name == "chatml") {
    require_tokens(name, {"<|im_start|>", "<|im_end|>"}, tokenizer);
    layout = with_headers(name, "<|im_start|>", "\n", "<|im_end|>\n");
    layout.has_tools = true;
  } else if (name == "plain") {
    layout = {name, "", {"###System: ", ""}, {"###Human: ", ""}, {"###Assistant: ", ""}};
  } else if (name == "alpaca") {
    layout.user = {"### Instruction:\n", "\n\n"};
    layout.assistant.prefix = "### Response:\n";
  } else if (name == "roles") {
    layout = of_roles(config);
  }
  return completed(std::move(layout), tokenizer);
}

Layout make_layout(Affixes user, const Tokenizer& tokenizer) {
  // The spaces at the end may belong to the response.
  const std::size_t kept = without_last_spaces(user.suffix).size();
  Affixes assistant{user.suffix.substr(kept), ""};
  user.suffix.resize(kept);
  return completed({"template", "", {"", "\n\n"}, std::move(user), std::move(assistant)}, tokenizer);
}

std::string to_jinja(const Layout& layout, const Tokenizer& tokenizer) {
  const std::string& prefix = layout.assistant.prefix;
  return fmt::format(
      R"({}{} -#}}
{{{{- {} -}}}}
{}
{{%- if add_generation_prompt -%}}
  {{{{- {} -}}}}
{{%- endif -%}})",
      mark, layout.name, jinja_string(layout.start),
      layout.has_tools ? turns_with_tools(layout) : plain_turns(layout),
      jinja_string(joins_spaces(tokenizer) ? std::string(without_last_spaces(prefix)) : prefix));
}

std::string_view layout_name(std::string_view source) {
  if (!source.starts_with(mark)) return {};
  source.remove_prefix(mark.size());
  return source.substr(0, source.find(' '));
}

std::string jinja_string(const std::string& text) { return nlohmann::json(text).dump(); }

}  // namespace lockstep::prompts
