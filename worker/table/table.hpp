#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "worker/table/bad_row.hpp"
#include "worker/table/cell.hpp"
#include "worker/table/columns.hpp"
#include "worker/table/reading.hpp"
#include "worker/table/text_file.hpp"

namespace lockstep::table {

/// A file of one format, as a cursor over rows of cells. Opening it sets the summary's `columns`.
class Table {
 public:
  virtual ~Table() = default;

  /// Those that are used.
  virtual const Columns& columns() const = 0;
  /// Moves to the next row, also after a BadRow. False at the end.
  virtual bool next() = 0;
  virtual std::int64_t place() const = 0;
  /// The cell of a column that is used or watched. Any fault in it is a BadRow.
  virtual Cell cell(std::size_t column) const = 0;
  /// With `keep_cells`, any column's cell, as written if it has a fault.
  virtual Cell kept_cell(std::size_t column) const = 0;
};

struct Layout;

std::unique_ptr<Table> open_delimited(TextFile& file, const Layout& layout, const ColumnChoice& choice,
                                      ReadContext& reading);

/// The columns are the keys of the objects, which are in one array or each on a line.
std::unique_ptr<Table> open_json(TextFile& file, bool is_array, const ColumnChoice& choice,
                                 ReadContext& reading);

/// Each line, each paragraph or the whole file is a row with one text. Blank lines end a paragraph.
std::unique_ptr<Table> open_plain_text(TextFile& file, const ColumnChoice& choice, ReadContext& reading);

/// Whether the start of a file that is not JSON has a word on each line, and no table's rows.
bool looks_like_conll(std::string_view head, const ColumnChoice& choice);

/// Each line has a word first and its tag last, and a blank line ends a sentence, which is a row.
std::unique_ptr<Table> open_conll(TextFile& file, const ColumnChoice& choice, ReadContext& reading);

std::unique_ptr<Table> open_typed(const fs::path& path, const ColumnChoice& choice, ReadContext& reading);

}  // namespace lockstep::table
