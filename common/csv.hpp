#pragma once

#include <string>

namespace lockstep {

/// `text` as one field of a CSV or TSV file. What a spreadsheet would run as a formula gets a `'` before it.
std::string csv_field(const std::string& text);

}  // namespace lockstep
