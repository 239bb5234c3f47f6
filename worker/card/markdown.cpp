#include "worker/card/markdown.hpp"

#include <cctype>

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"
#include "common/valid_utf8.hpp"

namespace lockstep::markdown {
namespace {

bool is_alphanumeric(std::string_view plain, std::size_t at) {
  return at < plain.size() && std::isalnum(static_cast<unsigned char>(plain[at])) != 0;
}

/// Whether the ASCII character there can mean nothing but itself.
bool is_inert(std::string_view plain, std::size_t at) {
  const char letter = plain[at];
  if (letter == '_') return at > 0 && is_alphanumeric(plain, at - 1) && is_alphanumeric(plain, at + 1);
  if (letter == '.') return at < 3 || lowercase(plain.substr(at - 3, 3)) != "www";  // which starts a link
  return is_alphanumeric(plain, at) ||
         std::string_view(" ,-/+=%'\"()?;").find(letter) != std::string_view::npos;
}

}  // namespace

// Renderers disagree on what a backslash does in a table and in formulas, but not on character references.
std::string text(std::string_view plain) {
  std::string shown;
  for (std::size_t at = 0; at < plain.size();) {
    const std::size_t length = character_length(plain.substr(at));
    const auto byte = static_cast<unsigned char>(plain[at]);
    if (length == 0) {
      shown += "\uFFFD";
    } else if (length > 1 || is_inert(plain, at)) {
      shown += plain.substr(at, length);
    } else {
      // A control character is shown by its picture.
      shown += fmt::format("&#{};", byte < ' ' ? 0x2400 + byte : byte == 0x7F ? 0x2421 : byte);
    }
    at += length > 0 ? length : 1;
  }
  return shown;
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::string lines;
  for (const std::vector<std::string>& row : rows) {
    const bool is_first = lines.empty();
    lines += "| " + join(row, " | ") + " |\n";
    if (is_first) lines += "|" + join(std::vector<std::string>(row.size(), "---"), "|") + "|\n";
  }
  return lines;
}

}  // namespace lockstep::markdown
