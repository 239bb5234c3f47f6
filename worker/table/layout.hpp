#pragma once

#include <string>
#include <vector>

#include "worker/table/columns.hpp"
#include "worker/table/records.hpp"

namespace lockstep::table {

/// How a delimited file is written, and where its table starts. All but TSV's quoting shows near the top.
struct Layout {
  char delimiter = ',';
  std::vector<std::string> names;  ///< "1", "2", ... if there is no header
  std::int64_t line = 1;           ///< of the header, or else of the first row
  std::int64_t body_line = 1;
  bool has_header = true;
  bool has_title = false;
  bool has_quoted_names = false;
  bool is_padded = false;    ///< typed as `text, label`, with a space that belongs to the delimiter
  bool by_position = false;  ///< whether the chosen columns are numbers rather than names
  bool names_texts = false;  ///< whether the header has the chosen or the usual names
  bool names_label = false;
};

/// Works out what the keys `delimiter` and `header` leave open. The header is the line near the top that best
/// names the columns of `choice`.
Layout detect_layout(TextFile& file, const ColumnChoice& choice, const ReadContext& reading);

/// Whether double quotes enclose fields. For tabs, unless the key `quoting` says, it takes a pass over the
/// file.
bool detect_quoting(TextFile& file, const Layout& layout, ReadContext& reading);

}  // namespace lockstep::table
