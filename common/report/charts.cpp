#include "common/report/charts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <span>

#include <spdlog/fmt/fmt.h>

#include "common/report/axis.hpp"

namespace lockstep::report {
namespace {

/// The lines are drawn on a square of this side, which the page stretches. The labels are HTML, and keep
/// their size.
constexpr double side = 2000;
constexpr std::size_t most_dots = 30;
constexpr double flattening_ratio = 25;

bool is_gap(const Point& point) { return !std::isfinite(point.y); }

struct Frame {
  Axis x;
  Axis y;

  std::string at(double x_value, double y_value) const {
    return fmt::format("{:.0f},{:.0f} ", x.place(x_value) * side, (1 - y.place(y_value)) * side);
  }
};

std::optional<Frame> frame_of(const LineChart& chart) {
  std::vector<double> values;
  double last = chart.last_x;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      last = std::max(last, point.x);
      if (is_gap(point)) continue;
      values.push_back(point.y);
      low = std::min(low, point.low);
      high = std::max(high, point.high);
    }
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const bool flattened = low > 0 && high > flattening_ratio * values[values.size() / 2];
  return Frame{Axis::linear(0, last, true),
               flattened ? Axis::logarithmic(low, high) : Axis::linear(low, high)};
}

/// Points with no gap between them.
Html draw_stretch(std::span<const Point> points, const Frame& frame, bool dotted) {
  std::string line;
  std::string band;
  std::string dots;
  for (const Point& point : points) {
    line += frame.at(point.x, point.y);
    band += frame.at(point.x, point.high);
    if (dotted || points.size() == 1) dots += "M" + frame.at(point.x, point.y) + "h0";
  }
  for (std::size_t at = points.size(); at-- > 0;) band += frame.at(points[at].x, points[at].low);
  Html html;
  if (std::ranges::any_of(points, [](const Point& point) { return point.low < point.high; }))
    html += fmt::format(R"(<path class="band" d="M{}Z"/>)", band);
  if (points.size() > 1) html += fmt::format(R"(<path class="line" d="M{}"/>)", line);
  if (!dots.empty()) html += fmt::format(R"(<path class="dots" d="{}"/>)", dots);
  return html;
}

/// The page's script shows `data-points` under the pointer: x, y, and the range if there is one.
Html draw_series(const Series& series, const Frame& frame) {
  std::string values;
  for (const Point& point : series.points) {
    if (is_gap(point)) continue;
    values += fmt::format("{}{:.0f},{:.5g}", values.empty() ? "" : " ", point.x, point.y);
    if (point.low < point.high) values += fmt::format(",{:.4g},{:.4g}", point.low, point.high);
  }
  if (values.empty()) return {};
  Html html = fmt::format(R"(<g class="{}" data-name="{}" data-points="{}">)", colour_class(series.colour),
                          escape(series.name), values);
  const auto end = series.points.end();
  for (auto first = series.points.begin(); (first = std::find_if_not(first, end, is_gap)) != end;) {
    const auto last = std::find_if(first, end, is_gap);
    html += draw_stretch({first, last}, frame, series.points.size() <= most_dots);
    first = last;
  }
  return html + "</g>\n";
}

Html draw_y_axis(const Axis& axis) {
  Html html;
  for (const auto& [value, label] : axis.ticks)
    html += fmt::format(R"(<div class="y" style="bottom:{:.2f}%"><span>{}</span></div>)",
                        100 * axis.place(value), label);
  return axis.is_logarithmic ? html + R"(<div class="scale">log scale</div>)" : html;
}

Html draw_x_axis(const Axis& axis, const std::string& name) {
  Html html;
  for (const auto& [value, label] : axis.ticks)
    html += fmt::format(R"(<div class="x" style="left:{:.2f}%">{}</div>)", 100 * axis.place(value), label);
  return html + fmt::format(R"(<div class="unit">{}{}</div>)", escape(name),
                            axis.is_logarithmic ? ", log scale" : "");
}

Axis axis_of(const std::vector<DotChart::Dot>& dots, double DotChart::Dot::* along) {
  const auto [first, last] = std::ranges::minmax_element(dots, {}, along);
  const double low = (*first).*along;
  const double high = (*last).*along;
  return low > 0 && high > flattening_ratio * low ? Axis::logarithmic(low, high) : Axis::linear(low, high);
}

template <typename Number>
Number sum(const std::vector<Number>& values) {
  return std::accumulate(values.begin(), values.end(), Number{});
}

}  // namespace

Html draw(const LineChart& chart) {
  const auto frame = frame_of(chart);
  if (!frame) return {};
  Html html =
      fmt::format(R"(<div class="plot" data-x="{}" data-last="{}">)", escape(chart.x_name), frame->x.high);
  html += draw_y_axis(frame->y) + draw_x_axis(frame->x, chart.x_name);
  html += fmt::format(R"(<svg viewBox="0 0 {0} {0}" preserveAspectRatio="none">)", side);
  for (const Series& series : chart.series) html += draw_series(series, *frame);
  html += "</svg>";
  for (const Mark& mark : chart.marks) {
    html += fmt::format(R"(<div class="mark {}{}" style="left:{:.2f}%" title="{}"></div>)",
                        colour_class(mark.colour), mark.is_dot ? " spike" : "", 100 * frame->x.place(mark.x),
                        escape(mark.text));
  }
  return html + "</div>";
}

Html draw(const DotChart& chart) {
  if (chart.dots.empty()) return {};
  const auto rows = static_cast<double>(chart.rows.size());
  const Axis x = axis_of(chart.dots, &DotChart::Dot::x);
  const Axis y = rows > 0 ? Axis{-0.5, rows - 0.5} : axis_of(chart.dots, &DotChart::Dot::y);
  const auto height = [&](double value) { return 100 * (rows > 0 ? 1 - y.place(value) : y.place(value)); };
  Html html = rows > 0 ? fmt::format(R"(<div class="plot rows" style="--rows:{}">)", rows)
                       : R"(<div class="plot">)" + draw_y_axis(y);
  html += draw_x_axis(x, chart.x_name);
  for (double place = 0; const auto& [name, mark, note] : chart.rows) {
    html += fmt::format(R"(<div class="y" style="bottom:{0:.2f}%"><span title="{1}">{1}</span><b>{2}</b>)",
                        height(place++), escape(name), escape(note));
    if (!std::isnan(mark)) html += fmt::format(R"(<i style="left:{:.2f}%"></i>)", 100 * x.place(mark));
    html += "</div>";
  }
  for (const DotChart::Dot& dot : chart.dots) {
    html += fmt::format(R"(<i class="dot {}" style="left:{:.2f}%;bottom:{:.2f}%" title="{}"></i>)",
                        colour_class(dot.colour), 100 * x.place(dot.x), height(dot.y), escape(dot.text));
  }
  return html + "</div>";
}

Html draw(const BarChart& chart) {
  double longest = 0;
  for (const BarChart::Bar& bar : chart.bars) longest = std::max(longest, sum(bar.values));
  if (longest <= 0) return {};
  Html html = R"(<div class="legend">)";
  for (std::size_t part = 0; part < chart.parts.size(); ++part) html += legend_key(chart.parts[part], part);
  html += R"(</div><div class="bars">)";
  for (const auto& [name, values] : chart.bars) {
    html += fmt::format(R"(<span>{}</span><div class="bar">)", escape(name));
    for (std::size_t part = 0; part < values.size(); ++part) {
      if (values[part] <= 0) continue;
      const std::string share = fmt::format("{:.0f}%", 100 * values[part] / sum(values));
      html += fmt::format(R"html(<i class="{}" style="width:{:.2f}%" title="{}: {} ({})">{}</i>)html",
                          colour_class(part), 100 * values[part] / longest, escape(chart.parts[part]),
                          chart.format(values[part]), share, values[part] > longest / 20 ? share : "");
    }
    html += fmt::format("</div><span>{}</span>\n", chart.format(sum(values)));
  }
  return html + "</div>";
}

bool is_long_name(std::string_view name) { return name.size() > 18; }

Html draw(const CountMatrix& matrix) {
  if (matrix.names.empty()) return {};
  const bool is_numbered = std::ranges::any_of(matrix.names, is_long_name);
  Html html = fmt::format(R"(<div class="scroll"><table class="matrix"><thead><tr><td colspan="{}">{}</td>)",
                          is_numbered ? 2 : 1, escape(matrix.corner));
  for (std::size_t number = 1; const std::string& name : matrix.names) {
    html += is_numbered ? fmt::format(R"(<th title="{}">{}</th>)", escape(name), number++)
                        : fmt::format(R"(<th title="{0}"><span>{0}</span></th>)", escape(name));
  }
  html += "</tr></thead><tbody>\n";
  for (std::size_t row = 0; row < matrix.names.size(); ++row) {
    html += "<tr><th>" + breakable(matrix.names[row]) + "</th>";
    if (is_numbered) html += fmt::format("<th>{}</th>", row + 1);
    const auto total = static_cast<double>(sum(matrix.counts[row]));
    for (std::size_t column = 0; column < matrix.names.size(); ++column) {
      const std::int64_t count = matrix.counts[row][column];
      if (count <= 0) {
        html += "<td></td>";
        continue;
      }
      const double share = static_cast<double>(count) / total;
      const char* const kind = row != column ? "miss" : row < matrix.matching ? "match" : "mixed";
      html += fmt::format(R"(<td class="{}" style="--share:{:.2f}" title="{:.1f}% of the row">{}</td>)", kind,
                          std::sqrt(share), 100 * share, count);
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>";
}

}  // namespace lockstep::report
