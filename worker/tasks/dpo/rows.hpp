#pragma once

#include "worker/data/row_schema.hpp"

// Rows of a prompt with a chosen and a rejected answer. Their fields are the two answers, and then the
// prompt's cells, if it has a column. A token row is the prompt with the chosen answer, and again with the
// other.
namespace lockstep::dpo {

/// 1 for the tokens of the second half.
inline constexpr TokenColumn<std::uint8_t> is_rejected{"is_rejected"};

std::vector<std::string> choose_fields(const ReadConfig& read, std::span<const std::string> columns);

/// How a file's prompts are laid out. With `text`, strings are joined as they are, and only lists of turns
/// get the chat template.
RowFormat prompt_format(const ReadConfig& read, const FileSummary& file);

std::unique_ptr<RowEncoder> make_pair_encoder(const CausalLmConfig& config, const Tokenizer& tokenizer,
                                              std::int64_t length);

}  // namespace lockstep::dpo
