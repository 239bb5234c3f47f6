#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/config/loader.hpp"

// The kinds of row that a causal language model reads, and their columns. A row's cells are, by its format:
//   text      the text
//   alpaca    instruction, optionally input, output
//   prompt    prompt, completion
//   sharegpt  a JSON list of {from, value}
//   messages  a JSON list of {role, content}
namespace lockstep {

/// The format that a file's column names suggest; `text` if they suggest none.
RowFormat detect_format(std::span<const std::string> columns);

/// The key `format`, or else `text` if the keys name the texts, or else the detected one.
RowFormat format_of(const ReadConfig& read, std::span<const std::string> columns);

/// Those of `columns` that hold a row's cells, in order. Empty for `text`, whose column is found as for other
/// tasks. A missing one is an InputError, to which the caller adds the file.
std::vector<std::string> columns_of(RowFormat format, std::span<const std::string> columns);

/// Like columns_of(), without the response's column.
std::vector<std::string> prompt_columns_of(RowFormat format, std::span<const std::string> columns);

/// The columns that a user named for whole rows of this format, less the response's.
std::vector<std::string> without_response(RowFormat format, std::vector<std::string> columns);

}  // namespace lockstep
