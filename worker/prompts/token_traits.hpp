#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/tokenizer/tokenizer.hpp"

// What prompts need to know of a tokenizer, found by trying it.
namespace lockstep::prompts {

using Ids = std::vector<std::int32_t>;

bool starts_with(std::span<const std::int32_t> ids, std::span<const std::int32_t> start);

/// What the tokenizer puts before a text: its BOS, or nothing.
Ids leading_ids(const Tokenizer& tokenizer);
std::string leading_text(const Tokenizer& tokenizer);

/// An InputError if the tokenizer has no EOS.
std::int32_t end_of_text(const Tokenizer& tokenizer);

std::optional<std::int32_t> first_special_token(const Tokenizer& tokenizer, std::string_view text);

/// Whether a space becomes part of the token after it, and so belongs to a response and not to its prompt.
bool joins_spaces(const Tokenizer& tokenizer);

std::string_view without_last_spaces(std::string_view text);

}  // namespace lockstep::prompts
