#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/cell.hpp"

namespace lockstep::table {

/// Whether a file that starts with these bytes, of which 8 are enough, is Parquet or Arrow IPC.
bool is_columnar(std::string_view first_bytes);

/// A Parquet or Arrow IPC (stream or file) file, read a batch at a time. Columns count from 0.
class ColumnarFile {
 public:
  virtual ~ColumnarFile() = default;

  virtual const std::vector<std::string>& column_names() const = 0;

  /// The names of a column that `datasets` wrote as a ClassLabel, or as a list of them; else empty. Its cells
  /// are the class ids, and an id of -1 is a missing cell.
  virtual std::vector<std::string> class_names(std::size_t column) const = 0;

  /// False for a column that cannot be text, such as images.
  virtual bool is_readable(std::size_t column) const = 0;

  /// Takes a pass over an Arrow file's batches.
  virtual std::int64_t row_count() = 0;

  /// Starts at the first row, with these columns, in this order; one may occur twice. A column that is not
  /// readable is an InputError.
  virtual void select(std::span<const std::size_t> columns) = 0;

  /// Gives the next row's cells, one for each selected column. False at the end. Invalid UTF-8 is a BadRow.
  virtual bool next(std::vector<Cell>& cells) = 0;
};

/// A damaged file is an InputError, here or when the damage is reached.
std::unique_ptr<ColumnarFile> open_columnar(const fs::path& path);

}  // namespace lockstep::table
