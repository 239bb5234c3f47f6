#pragma once

#include <string_view>

#include "worker/table/labelled_rows.hpp"

namespace lockstep::table {

/// The rows of decoded CSV or TSV text. Labels may be empty and there may be no rows: the caller checks
/// that for every format.
LabelledRows read_delimited(std::string_view text, const ColumnChoice& choice, const fs::path& path);

}  // namespace lockstep::table
