#pragma once

#include <string_view>

#include "worker/table/labelled_rows.hpp"

namespace lockstep::table {

/// The rows of decoded JSON Lines text, whose columns are the keys of all its objects. Labels may be empty:
/// the caller checks that for every format.
LabelledRows read_json_lines(std::string_view text, const ColumnChoice& choice, const fs::path& path);

}  // namespace lockstep::table
