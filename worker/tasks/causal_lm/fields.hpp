#pragma once

#include "worker/data/row_schema.hpp"
#include "worker/prompts/prompter.hpp"

// The columns that have a meaning beside a format's own, in OpenAI's fine-tuning, TRL, Axolotl or
// LLaMA-Factory. Keys are in the form of table::column_key().
namespace lockstep::causal_fields {

bool is_known(std::string_view key);
/// Whether it matters without a response too.
bool shapes_prompt(std::string_view key);

/// See RowSchema.
bool is_honoured(RowFormat format, std::string_view key);
std::string objection(const FileSummary& file, RowFormat format, const OtherField& field);

/// The row's system prompt, history and tools. It refers to `ignored_keys`.
RowExtras extras_of(const Row& row, std::span<const std::string> ignored_keys);

/// Throws a table::UnwantedRow if the row's answer is marked as bad.
void refuse_bad_answer(RowFormat format, const Row& row);

}  // namespace lockstep::causal_fields
