#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/config/tasks.hpp"
#include "worker/prompts/prompt.hpp"
#include "worker/prompts/row_format.hpp"
#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep {

/// What a row has beside the cells of its format. Each may be empty.
struct RowExtras {
  std::string system{};
  std::string history{};  ///< a JSON list of earlier instructions, each with its response
  std::span<const std::string> ignored_keys{};  ///< of turns
  bool has_json_response = false;  ///< a list or an object in the file, and not a string that spells one
  std::string tools{};             ///< a JSON list of the functions that the assistant may call
};

/// Turns a causal language model's rows into tokens. Several threads may use one at once.
///
/// A fault in one row is a table::BadRow, to which the caller adds the row's place. A template that cannot
/// be used is a plain InputError, thrown only for a format that needs it.
class Prompter {
 public:
  /// The tokenizer must outlive it.
  Prompter(const CausalLmConfig& config, const Tokenizer& tokenizer);
  Prompter(Prompter&&) noexcept;
  Prompter& operator=(Prompter&&) noexcept;
  ~Prompter();

  /// A whole row, from the cells of columns_of(); a null is empty, and a list is JSON text. The first
  /// token is never supervised.
  ///
  /// Where the template rewrites earlier turns, a chat gives several token rows, so that each turn is learned
  /// once, after the prompt that it has in generation.
  std::vector<SupervisedTokens> encode_all(RowFormat format, std::span<const std::string> cells,
                                           const RowExtras& extras = {}) const;

  /// The same for a row that must give one token row, as a prompt with a response of one turn does under
  /// response_loss_only. Any other is a table::BadRow.
  SupervisedTokens encode(RowFormat format, std::span<const std::string> cells,
                          const RowExtras& extras = {}) const;

  /// What encode() has before the response, from the cells of prompt_columns_of(). A chat's last turn is left
  /// out if it is the assistant's. A template gets the real date here, and in encode() the one that it notes.
  Prompt prompt(RowFormat format, std::span<const std::string> cells, const RowExtras& extras = {}) const;

  /// The token that ends a text or a response.
  std::int32_t end_token(RowFormat format) const;

  /// The special tokens that lay out this format's turns, but for a BOS and an EOS that Lockstep's plain
  /// layouts add.
  std::vector<std::int32_t> template_tokens(RowFormat format) const;

  /// All that encode() depends on beside the tokenizer's files, for a cache's key.
  std::string description() const;

  /// Makes the chat template and the EOS among a tokenizer's `files`, and generation_config.json, match
  /// training on this format. A tokenizer from those files encodes that format as before, and a second call
  /// changes nothing. Other formats then follow the written template, so a run that reads several must call
  /// this before it encodes.
  ///
  /// A `first_day` is noted in a template that writes the date; see template_day.hpp.
  void write_chat_template(FileSet& files, RowFormat format, const std::string& first_day = "") const;

 private:
  struct Layouts;
  std::unique_ptr<const Layouts> layouts_;
};

}  // namespace lockstep
