#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/table/labelled_rows.hpp"

namespace lockstep::table {

/// Positions among a file's columns.
struct Columns {
  std::vector<std::size_t> texts;
  std::size_t label = 0;
};

/// The form in which column names are compared: "Sentence 1", "sentence_1" and "sentence1" share one.
std::string column_key(std::string_view name);

/// Whether `names` has the chosen label column or, if none is chosen, one with a usual name.
bool has_label_column(std::span<const std::string> names, const ColumnChoice& choice);

/// The same for the text columns.
bool has_text_columns(std::span<const std::string> names, const ColumnChoice& choice);

/// Finds the chosen columns and detects the others. Errors start with `where`, such as "train.csv:1".
Columns choose_columns(std::span<const std::string> names, const ColumnChoice& choice,
                       const std::string& where);

/// A table that has the names of its columns and no rows yet.
LabelledRows start_table(const fs::path& path, std::span<const std::string> names, const Columns& columns);

}  // namespace lockstep::table
