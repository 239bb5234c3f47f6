#include "common/report/axis.hpp"

#include <algorithm>
#include <cmath>

#include <spdlog/fmt/fmt.h>

namespace lockstep::report {
namespace {

constexpr double most_intervals = 5;
/// Values beyond it are drawn at the edge, so that no range overflows.
constexpr double largest = 1e300;

/// 1, 2 or 5 times a power of ten.
double round_interval(double value) {
  const double power = std::pow(10, std::floor(std::log10(value)));
  for (const double factor : {1, 2, 5}) {
    if (value <= factor * power * (1 + 1e-9)) return factor * power;
  }
  return 10 * power;
}

/// In a style that suits every value up to `size`.
std::string tick_label(double value, double size) {
  if (value == 0) return "0";
  if (size >= 1e12 || size < 1e-3) {
    const std::string text = fmt::format("{:.5e}", value);
    const std::size_t exponent = text.find('e');
    return fmt::format("{:g}e{}", std::stod(text.substr(0, exponent)), std::stoi(text.substr(exponent + 1)));
  }
  for (const auto& [unit, suffix] : {std::pair{1e9, "G"}, {1e6, "M"}, {1e3, "k"}}) {
    if (size >= 5 * unit || (unit > 1e3 && std::abs(value) >= unit))
      return fmt::format("{:g}{}", value / unit, suffix);
  }
  return fmt::format("{:g}", value);
}

}  // namespace

Axis Axis::linear(double low, double high, bool whole) {
  low = std::clamp(low, -largest, largest);
  high = std::clamp(high, -largest, largest);
  if (const double size = std::max(std::abs(low), std::abs(high)); high - low <= size * 1e-4 + 1 / largest) {
    const double margin = size < 1 / largest ? 1 : std::max(size / 10, whole ? 1.0 : 0.0);
    low -= low == 0 ? 0 : margin;
    high += margin;
  }
  const double interval = std::max(round_interval((high - low) / most_intervals), whole ? 1.0 : 0.0);
  const double first = whole ? std::ceil(low / interval) : std::floor(low / interval + 1e-9);
  const double last = whole ? std::floor(high / interval) : std::ceil(high / interval - 1e-9);
  Axis axis{whole ? low : first * interval, whole ? high : last * interval};
  for (int count = 0; first + count <= last; ++count) {
    const double value = (first + count) * interval;
    axis.ticks.push_back({value, tick_label(value, std::max(-axis.low, axis.high))});
  }
  return axis;
}

Axis Axis::logarithmic(double low, double high) {
  const int first = static_cast<int>(std::floor(std::log10(std::clamp(low, 1 / largest, largest / 10))));
  const int last =
      std::max(first + 1, static_cast<int>(std::ceil(std::log10(std::clamp(high, 1 / largest, largest)))));
  Axis axis{std::pow(10, first), std::pow(10, last), true};
  const int stride = static_cast<int>(std::ceil((last - first) / most_intervals));
  for (int power = first; power <= last; power += stride) {
    const double value = std::pow(10, power);
    axis.ticks.push_back({value, tick_label(value, value)});
  }
  return axis;
}

double Axis::place(double value) const {
  value = std::clamp(value, low, high);
  return is_logarithmic ? (std::log(value) - std::log(low)) / (std::log(high) - std::log(low))
                        : (value - low) / (high - low);
}

}  // namespace lockstep::report
