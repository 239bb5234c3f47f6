#include "common/csv.hpp"

#include "common/text.hpp"

namespace lockstep {
namespace {

bool is_formula(const std::string& text) {
  const std::string_view start = trim(text).substr(0, 1);
  return (start.find_first_of("=+-@") == 0 && !parse_number(text)) || text.starts_with('\t') ||
         text.starts_with('\r');
}

}  // namespace

std::string csv_field(const std::string& text) {
  std::string field = is_formula(text) ? "'" + text : text;
  // A spreadsheet may split at any of these, and find a formula after it.
  if (field.find_first_of(",;\t\"\r\n") == std::string::npos) return field;
  std::string quoted = "\"";
  for (const char letter : field) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace lockstep
