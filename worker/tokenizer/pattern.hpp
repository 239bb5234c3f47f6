#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "worker/tokenizer/json_node.hpp"

namespace lockstep::tokenization {

/// A range of bytes that is not empty.
struct Match {
  std::size_t start;
  std::size_t end;
};

/// Finds the first match at or after `from` in a text of valid UTF-8. Threads may share one.
using Pattern = std::function<std::optional<Match>(std::string_view text, std::size_t from)>;

/// `literal` must not be empty.
Pattern literal_pattern(std::string literal);

/// From a regular expression as `tokenizers` reads it, with Oniguruma. PCRE2 runs it, as machine code where
/// the system allows. An expression that the two would read differently is an InputError.
Pattern regex_pattern(std::string_view expression);

/// From a `pattern` of tokenizer.json: {"String": ...} or {"Regex": ...}.
Pattern read_pattern(const JsonNode& node);

/// In bytes. SentencePiece's own tables have none over 33.
inline constexpr std::size_t longest_precompiled_replacement = 64;

/// Refuses a normalizer or decoder whose replacements together could fill the memory with a short text.
/// `steps_key` is the key of a Sequence's list.
void limit_growth(const JsonNode& node, std::string_view steps_key);

}  // namespace lockstep::tokenization
