#pragma once

#include "common/config/config.hpp"
#include "worker/data/row_encoder.hpp"
#include "worker/table/rows.hpp"

// What each task asks of a data file.
namespace lockstep {

/// For a file of the loader in `section`, without the callbacks.
ReadRequest task_request(const Config& config, const std::string& section, const ReadConfig& read);

/// What the rows of a file opened by `request` hold. Throws an InputError if the task cannot use them.
RowShape shape_of(const FileSummary& file, const ReadRequest& request);

/// Such as "paragraphs of plain text".
std::string describe_reading(const FileSummary& file, const RowShape& shape);

/// What is wrong with a row of an instruction or chat format, or nothing.
std::string missing_field(const Row& row, const std::vector<std::string>& columns);

}  // namespace lockstep
