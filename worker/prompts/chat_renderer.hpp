#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "worker/prompts/conversation.hpp"
#include "worker/prompts/jinja/syntax.hpp"
#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep::prompts {

/// All that a template gets of a row.
struct Chat {
  Conversation turns;
  Json tools{};  ///< null for none
  std::tm now{};
};

/// A question, a call of the one tool, and its result, for trying a template.
Chat sample_call();

/// Gives a Jinja template a chat in the form that it takes, and finds out what it would leave out.
class ChatRenderer {
 public:
  /// A jinja::Fault if `source` cannot be parsed.
  ChatRenderer(const std::string& source, const Tokenizer& tokenizer);

  /// With tool calls and reasoning as this template reads them. The other members take such a chat.
  Chat adapted(Chat chat) const;

  /// Of the first `count` turns, and the generation prompt if it `asks`. Faults are jinja::Fault.
  std::string text_of(const Chat& chat, std::size_t count, bool asks) const;

  /// Throws a table::BadRow unless the text has the tools, and has each call and result when its turn is the
  /// last. In `training` the same goes for reasoning and a turn's other keys.
  void require_places(const Chat& chat, bool training) const;

 private:
  /// Where templates differ in what they want of a turn with calls.
  struct CallForm {
    bool has_null_content = false;  ///< and not an empty one
    bool has_text_arguments = false;
    bool has_ids = false;
  };
  /// What a template loses of a turn, with its own fault if it has one.
  struct Loss {
    std::string what;
    std::string fault{};
  };

  void find_call_form();
  void adapt_calls(Conversation& turns) const;
  std::optional<Loss> find_loss(const Chat& chat, std::size_t at, bool training) const;
  void require_place_for_tools(const Chat& chat) const;
  void require_place_for_key(const Chat& chat, const char* key) const;

  jinja::Node tree_;
  Json tokens_;
  CallForm form_;
  std::vector<std::string> reasoning_keys_;  ///< those that it reads
};

}  // namespace lockstep::prompts
