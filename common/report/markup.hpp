#pragma once

#include <string>
#include <string_view>
#include <vector>

// The pieces of a page. A `Html` is markup; any other string is text, and is escaped here.
namespace lockstep::report {

using Html = std::string;

/// Safe between tags and in a quoted attribute.
Html escape(std::string_view text);

/// As escape(), for between tags, and a line may break after each underscore and slash.
Html breakable(std::string_view name);

/// "0.9132", "3.2e-05", "12,800"; a dash if it is not finite.
std::string format_value(double value);
/// "4.2 s", "12 min 5 s", "31 h 20 min".
std::string format_seconds(double seconds);

/// The style class that gives an element, and what is in it, the colour of this number.
std::string colour_class(std::size_t colour);
/// A name after a sample of its colour.
Html legend_key(std::string_view name, std::size_t colour);

/// Nothing if there are no rows. A row's first cell is its heading.
Html table(const std::vector<Html>& headings, const std::vector<std::vector<Html>>& rows);

/// Nothing if `body` is empty.
Html card(std::string_view title, std::string_view note, const Html& body, bool wide = false);
/// Cards side by side under a heading. Nothing if there are none.
Html section(std::string_view title, const Html& cards);

}  // namespace lockstep::report
