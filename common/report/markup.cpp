#include "common/report/markup.hpp"

#include <cmath>

#include <spdlog/fmt/fmt.h>

namespace lockstep::report {
namespace {

/// The style sheet has so many colours, and then repeats them with dashes.
constexpr std::size_t colours = 8;

}  // namespace

Html escape(std::string_view text) {
  Html html;
  for (const char letter : text) {
    if (std::string_view("&<>\"'").find(letter) != std::string_view::npos) {
      html += fmt::format("&#{};", static_cast<int>(letter));
    } else if (static_cast<unsigned char>(letter) < ' ' && letter != '\n' && letter != '\t') {
      html += fmt::format("&#{};", 0x2400 + letter);  // the picture of that control character
    } else {
      html += letter;
    }
  }
  return html;
}

Html breakable(std::string_view name) {
  Html html;
  for (const char letter : escape(name)) {
    html += letter;
    if (letter == '_' || letter == '/') html += "<wbr>";
  }
  return html;
}

std::string format_value(double value) {
  if (!std::isfinite(value)) return "–";
  const double size = std::abs(value);
  if (size < 1000 || size >= 1e15) return fmt::format("{:.4g}", value);
  std::string digits = fmt::format("{:.0f}", size);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return value < 0 ? "-" + digits : digits;
}

std::string format_seconds(double seconds) {
  if (seconds < 60) return fmt::format("{:.{}f} s", seconds, seconds < 1 ? 2 : 1);
  const long long whole = std::llround(seconds);
  return whole < 3600 ? fmt::format("{} min {} s", whole / 60, whole % 60)
                      : fmt::format("{} h {} min", whole / 3600, whole / 60 % 60);
}

std::string colour_class(std::size_t colour) {
  return fmt::format("c{}{}", colour % colours, colour / colours % 2 == 1 ? " dashed" : "");
}

Html legend_key(std::string_view name, std::size_t colour) {
  return fmt::format(R"(<span class="key"><i class="{}"></i>{}</span>)", colour_class(colour), escape(name));
}

Html table(const std::vector<Html>& headings, const std::vector<std::vector<Html>>& rows) {
  if (rows.empty()) return {};
  Html html = R"(<div class="scroll"><table class="facts"><thead><tr>)";
  for (const Html& heading : headings) html += "<th>" + heading + "</th>";
  html += "</tr></thead><tbody>\n";
  for (const std::vector<Html>& row : rows) {
    html += "<tr><th>" + row.front() + "</th>";
    for (std::size_t at = 1; at < row.size(); ++at) html += "<td>" + row[at] + "</td>";
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>";
}

Html card(std::string_view title, std::string_view note, const Html& body, bool wide) {
  if (body.empty()) return {};
  return fmt::format("<figure{}><figcaption><b>{}</b> <span>{}</span></figcaption>{}</figure>\n",
                     wide ? R"( class="wide")" : "", escape(title), escape(note), body);
}

Html section(std::string_view title, const Html& cards) {
  if (cards.empty()) return {};
  return fmt::format("<h2>{}</h2>\n<div class=\"cards\">\n{}</div>\n", escape(title), cards);
}

}  // namespace lockstep::report
