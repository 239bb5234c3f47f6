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
  const auto around = [&](const Affixes& affixes) {
    return fmt::format("{{{{- {} + message.content{} + {} -}}}}", jinja_string(affixes.prefix),
                       layout.trims ? " | trim" : "", jinja_string(affixes.suffix));
  };
  const std::string& prefix = layout.assistant.prefix;
  return fmt::format(
      R"({}{} -#}}
{{{{- {} -}}}}
{{%- for message in messages -%}}
  {{%- if message.role == "system" -%}}
    {}
  {{%- elif message.role == "user" -%}}
    {}
  {{%- elif message.role == "assistant" -%}}
    {}
  {{%- else -%}}
    {{{{- raise_exception("The roles are system, user and assistant") -}}}}
  {{%- endif -%}}
{{%- endfor -%}}
{{%- if add_generation_prompt -%}}
  {{{{- {} -}}}}
{{%- endif -%}})",
      mark, layout.name, jinja_string(layout.start), around(layout.system), around(layout.user),
      around(layout.assistant),
      jinja_string(joins_spaces(tokenizer) ? std::string(without_last_spaces(prefix)) : prefix));
}

std::string_view layout_name(std::string_view source) {
  if (!source.starts_with(mark)) return {};
  source.remove_prefix(mark.size());
  return source.substr(0, source.find(' '));
}

std::string jinja_string(const std::string& text) { return nlohmann::json(text).dump(); }

}  // namespace lockstep::prompts
