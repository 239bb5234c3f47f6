#pragma once

#include <string>
#include <vector>

#include "worker/prompts/chat_renderer.hpp"
#include "worker/prompts/prompt.hpp"
#include "worker/prompts/token_traits.hpp"

namespace lockstep::prompts {

/// The tokens of a text from some byte on.
struct Piece {
  Ids ids;
  std::vector<std::size_t> begins;  ///< in the whole text
};

/// A Jinja chat template, the model's or Lockstep's, and the tokens that it makes of a conversation.
///
/// A token may span the start of a response. Under the model's template the text is tokenised whole, as
/// apply_chat_template() does, and that token is supervised. Under Lockstep's, a prompt keeps the tokens that
/// it has in generation, and the response is tokenised apart.
class ChatTemplate {
 public:
  /// Tries the template. An InputError if it cannot be run, or if its responses cannot be found.
  ChatTemplate(std::string source, const Tokenizer& tokenizer);

  /// The assistant's turns are supervised, each through its end token, or with `whole` all tokens. An
  /// unwanted turn never is. Faults are table::BadRow.
  ///
  /// A turn that the whole chat's text has otherwise than generation does is learned in a row that ends with
  /// it. Those rows come first, and the whole chat's is left out if they leave it nothing to learn.
  std::vector<SupervisedTokens> encode(Conversation turns, Json tools = {}, bool whole = false) const;
  /// What comes before the assistant's next turn. It has the real date.
  Prompt prompt(Conversation turns, Json tools = {}) const;

  const std::string& source() const { return source_; }
  std::int32_t end_token() const { return end_token_; }

 private:
  /// Byte offsets.
  struct Response {
    std::size_t begin;
    std::size_t end;
    std::size_t turn;
  };
  struct Rendering {
    std::string text;
    std::vector<Response> responses;
  };

  void find_end_tokens();
  std::string text_of(const Chat& chat, std::size_t count, bool asks) const;
  Rendering join_to_prompt(const Chat& chat, std::size_t at, const std::string& before,
                           const std::string& through) const;
  void end_response(Rendering& rendering, bool calls) const;
  Rendering render_through(const Chat& chat, std::size_t at) const;
  std::optional<Response> find_nearby(const Chat& chat, std::size_t at, const Rendering& whole) const;
  std::vector<Rendering> render(const Chat& chat, bool asks) const;
  Piece tokenize(const Rendering& whole) const;
  SupervisedTokens supervise(const Rendering& rendering, const std::vector<bool>& wanted, bool whole) const;

  std::string source_;
  const Tokenizer& tokenizer_;
  bool is_own_;
  bool moves_spaces_;
  std::tm day_{};
  std::optional<ChatRenderer> renderer_;
  std::int32_t end_token_ = 0;
  /// Where no token of its own ends a turn, the first one of the next does: the user's, or after a call this.
  bool is_ended_by_next_ = false;
  std::optional<std::int32_t> result_token_;
};

}  // namespace lockstep::prompts
