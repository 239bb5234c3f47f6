#pragma once

#include <cstdint>

#include "common/report/curve.hpp"
#include "common/report/markup.hpp"

// Drawings of numbers. They know nothing of runs.
namespace lockstep::report {

struct Series {
  std::string name;
  std::size_t colour = 0;
  std::vector<Point> points;  ///< in the order of x; their ranges are drawn as a band
};

/// A vertical line.
struct Mark {
  double x = 0;
  std::size_t colour = 0;
  std::string text;
  bool is_dot = false;  ///< it has a dot at its top, in place of a triangle
};

struct LineChart {
  std::string x_name;  ///< a count, from 0
  double last_x = 0;
  std::vector<Series> series{};
  std::vector<Mark> marks{};
};

/// Empty if there is no value. The scale is logarithmic where a few values would flatten the rest.
Html draw(const LineChart& chart);

/// Separate points, each with a text under the pointer.
struct DotChart {
  struct Dot {
    double x = 0;
    double y = 0;  ///< or, if there are rows, the place of its row
    std::size_t colour = 0;
    std::string text;
  };

  struct Row {
    std::string name;
    double mark = 0;  ///< an x, unless it is NaN
    std::string note;
  };

  std::string x_name;
  std::vector<Dot> dots{};
  std::vector<Row> rows{};
};

/// Empty if there is no dot. A scale is logarithmic where its values span decades.
Html draw(const DotChart& chart);

/// Bars of several parts each, on one scale.
struct BarChart {
  struct Bar {
    std::string name;
    std::vector<double> values;  ///< one for each part
  };

  std::vector<std::string> parts;
  std::vector<Bar> bars;
  std::string (*format)(double) = format_value;
};

Html draw(const BarChart& chart);

/// A square of counts, shaded by each one's share of its row.
struct CountMatrix {
  std::string corner;  ///< says what the rows and the columns are
  std::vector<std::string> names;
  std::vector<std::vector<std::int64_t>> counts;
  std::size_t matching = 0;  ///< so many cells of the diagonal count matches
};

/// Whether a name is too long for the head of a column, or for a narrow card.
bool is_long_name(std::string_view name);

/// With long names, the rows are numbered and the columns have only those numbers.
Html draw(const CountMatrix& matrix);

}  // namespace lockstep::report
