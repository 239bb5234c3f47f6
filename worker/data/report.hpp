#pragma once

#include "worker/data/batch_plan.hpp"
#include "worker/data/token_store.hpp"
#include "worker/tokenizer/tokenizer.hpp"

// What was read, in words.
namespace lockstep {

/// With its control characters spelled out. A data file's text must neither end the line, which in --dry-run
/// is a YAML comment, nor steer the terminal.
std::string printable(std::string_view text);

/// Logs a loader's files, rows, skipped rows, columns, class counts or supervised tokens, and lengths.
void report_rows(const LoaderConfig& loader, const TokenStore& store, const LabelScheme& labels,
                 const std::vector<MixtureComponent>& mix = {});

/// What to point out among a row's tokens.
struct TokenMarks {
  std::vector<bool> marked{};              ///< by position; each run of them is put between >> and <<
  std::vector<std::size_t> text_starts{};  ///< the positions that get || before them
};

/// A row's tokens on one line, with a long middle left out.
std::string show_tokens(std::span<const std::int32_t> ids, const Tokenizer& tokenizer,
                        const TokenMarks& marks);

/// A row's value, or its classes with their ids.
std::string show_targets(const TokenStore& store, std::int64_t row, const LabelScheme& labels);

}  // namespace lockstep
