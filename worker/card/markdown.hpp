#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep::markdown {

/// Markdown that shows `plain` as it is, in a paragraph, a heading or a table's cell, but not at the start
/// of a line.
std::string text(std::string_view plain);

/// The first row has the headings. The cells are Markdown.
std::string table(const std::vector<std::vector<std::string>>& rows);

}  // namespace lockstep::markdown
