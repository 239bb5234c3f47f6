#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/files.hpp"

namespace lockstep {

/// Which columns to read. What is left empty is detected.
struct ColumnChoice {
  std::string loader;              ///< the config section, such as "train_loader", for error messages
  std::vector<std::string> texts;  ///< one or two
  std::string label;
};

struct LabelledRow {
  std::vector<std::string> texts;  ///< valid UTF-8, one per text column
  std::string label;               ///< as written, without surrounding white space; never empty
  std::int64_t line = 0;           ///< where the row starts in its file, from 1
};

struct LabelledRows {
  fs::path path;
  std::vector<std::string> text_columns;  ///< as chosen or detected
  std::string label_column;
  std::vector<LabelledRow> rows;  ///< in file order; at least one
};

/// Reads a TSV, CSV or JSON Lines file. Whatever cannot be read with certainty is an InputError that names
/// the file and the line.
LabelledRows read_labelled_rows(const fs::path& path, const ColumnChoice& columns);

}  // namespace lockstep
