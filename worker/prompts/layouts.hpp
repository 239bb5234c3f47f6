#pragma once

#include <string>
#include <string_view>

#include "common/config/tasks.hpp"
#include "worker/tokenizer/tokenizer.hpp"

// Lockstep's own chat templates: a prefix and a suffix for each role, written out as Jinja.
namespace lockstep::prompts {

struct Affixes {
  std::string prefix;
  std::string suffix;
};

struct Layout {
  std::string name;
  std::string start{};  ///< of the whole text: the BOS, if the tokenizer adds one
  Affixes system{};
  Affixes user{};
  Affixes assistant{};     ///< its suffix has the token that ends a turn
  bool trims = false;      ///< whether a turn loses the white space around it
  bool has_tools = false;  ///< whether it lays out tools and reasoning, with the tags of Qwen and Hermes
};

/// `alpaca`, `chatml`, `llama3`, `plain`, `prompt` (no affixes), or `roles` for those of the config.
Layout make_layout(const std::string& name, const CausalLmConfig& config, const Tokenizer& tokenizer);

/// That of `causal_lm.template`, which has these around the instruction.
Layout make_layout(Affixes user, const Tokenizer& tokenizer);

std::string to_jinja(const Layout& layout, const Tokenizer& tokenizer);

/// The name of the layout that to_jinja() wrote `source` for; empty for any other template.
std::string_view layout_name(std::string_view source);

/// A string as Jinja writes it.
std::string jinja_string(const std::string& text);

}  // namespace lockstep::prompts
