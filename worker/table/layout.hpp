#pragma once

#include <string_view>

#include "worker/table/labelled_rows.hpp"
#include "worker/table/records.hpp"

namespace lockstep::table {

/// How a delimited file is written, and where its table starts.
struct Layout {
  Dialect dialect;
  Record header;
  std::string_view body;  ///< the text after the header
  std::int64_t body_line = 0;

  RecordReader rows() const { return {body, dialect, body_line}; }
};

/// Works the layout out from the decoded text, whatever the file's extension. The header is the line near
/// the top that best names the columns of `choice`.
Layout detect_layout(std::string_view text, const ColumnChoice& choice, const fs::path& path);

}  // namespace lockstep::table
