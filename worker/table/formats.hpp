#pragma once

#include <memory>

#include "worker/table/table.hpp"

namespace lockstep::table {

/// Says what to export or unpack instead, if the source is a spreadsheet or another kind that is not read.
void refuse_foreign_format(const ByteSource& source);

/// Picks the reader by the content, since extensions are often wrong.
std::unique_ptr<Table> open_text_table(TextFile& file, const ColumnChoice& choice, ReadContext& reading);

}  // namespace lockstep::table
