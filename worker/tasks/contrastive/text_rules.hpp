#pragma once

#include "worker/models/embedding_modules.hpp"
#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep {

/// How an embedding model reads the texts that have one prompt. It keeps a reference to the tokenizer.
class TextRules {
 public:
  /// `modules` gives the most tokens that a text may have.
  TextRules(const Tokenizer& tokenizer, const EmbeddingModules& modules, std::string prompt);

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  const std::string& prompt() const { return prompt_; }
  /// All that the tokens depend on beside the tokenizer.
  std::string description() const;

  /// The tokens of the prompt and the text, cut to the length, without the special ones.
  Encoding encode(std::string_view text) const;
  /// For such tokens: a number that is the same for the same text, whatever its prompt.
  std::uint64_t identity(std::span<const std::int32_t> ids) const;
  /// How many of the first tokens pooling leaves out of an input that long, special tokens included.
  std::int64_t skipped(std::int64_t length) const { return std::min(skipped_, length - 1); }

 private:
  std::vector<std::int32_t> tokens_of(const std::string& text) const;

  const Tokenizer* tokenizer_;
  std::string prompt_;
  bool lowercases_;
  std::int64_t room_;
  std::vector<std::int32_t> prompt_ids_;
  std::int64_t skipped_ = 0;
};

}  // namespace lockstep
