#include "worker/telemetry/metrics_file.hpp"

#include <cmath>
#include <fstream>

#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include "common/activity.hpp"
#include "common/json_line.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view row_start = "{\"step\": ";

/// By its first metric.
bool is_of(const std::string& row, const std::string& kind) {
  return std::string_view(row).substr(std::min(row.size(), row.find(','))).starts_with(", \"" + kind + "/");
}

std::optional<std::int64_t> step_of(const std::string& row) {
  if (!row.starts_with(row_start)) return std::nullopt;
  return parse_integer(row.substr(row_start.size(), row.find(',') - row_start.size()));
}

/// A step's evaluation follows its training row.
std::pair<std::int64_t, bool> order_of(const std::string& row) {
  return {step_of(row).value_or(0), !is_of(row, "train")};
}

/// The last complete row, and where it ends.
std::pair<std::string, std::uintmax_t> last_row(const fs::path& path) {
  std::ifstream rows(path, std::ios::binary);
  std::string last;
  std::uintmax_t end = 0;
  for (std::string row; std::getline(rows, row) && !rows.eof(); last.swap(row)) end += row.size() + 1;
  return {last, end};
}

/// All but the step. Empty for a damaged row.
Metrics parse_row(const std::string& row) {
  const auto members = nlohmann::ordered_json::parse(row, nullptr, /*allow_exceptions=*/false);
  Metrics metrics;
  if (!members.is_object()) return metrics;
  for (const auto& [name, value] : members.items()) {
    if (name != "step") metrics.push_back({name, value.is_number() ? value.get<double>() : NAN});
  }
  return metrics;
}

}  // namespace

MetricsFile::MetricsFile(const fs::path& path, std::int64_t last_step, bool redoes_evaluation)
    : file_(File::append(path)) {
  // Rows are in the order of their steps, so cutting the file short is all it takes.
  std::ifstream rows(path, std::ios::binary);
  std::uintmax_t kept = 0;
  for (std::string row; last_step > 0 && std::getline(rows, row) && !rows.eof(); kept += row.size() + 1) {
    const std::optional<std::int64_t> step = step_of(row);
    const bool redone =
        step == last_step && (is_of(row, "test") || (redoes_evaluation && is_of(row, "eval")));
    if (step > last_step || redone) break;
  }
  fs::resize_file(path, kept);
}

void MetricsFile::write(std::int64_t step, const Metrics& row) { file_.write(format_row(step, row)); }

std::string format_row(std::int64_t step, const Metrics& row) {
  return fmt::format("{}{}, {}}}\n", row_start, step, format_members(row));
}

std::int64_t last_logged_step(const fs::path& path) { return step_of(last_row(path).first).value_or(0); }

void append_missing_rows(const fs::path& path, const std::string& lines) {
  File file = File::append(path);
  const auto [last, end] = last_row(path);
  fs::resize_file(path, end);
  for (const std::string& row : split(lines, '\n')) {
    if (order_of(row) > order_of(last)) file.write(row + "\n");
  }
  file.sync();
}

Metrics row_of(const StepReport& report) {
  Metrics row{{"train/loss", report.loss},
              {"train/grad_norm", report.gradient_norm},
              {"train/lr", report.rate},
              {"train/samples", static_cast<double>(report.samples)},
              {"train/tokens", static_cast<double>(report.tokens)},
              {"time/step_seconds", report.seconds}};
  if (report.loss_scale) row.push_back({"train/loss_scale", *report.loss_scale});
  return row;
}

std::string format_members(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, value] : metrics) {
    text += fmt::format("{}{}: {}", text.empty() ? "" : ", ", json_string(name),
                        std::isfinite(value) ? fmt::format("{}", value) : "null");  // JSON has no NaN
  }
  return text;
}

Metrics read_scores(const fs::path& path, std::int64_t step, const std::string& kind) {
  const std::string start = fmt::format("{}{}, \"{}/", row_start, step, kind);
  std::ifstream rows(path, std::ios::binary);
  std::string row;
  while (std::getline(rows, row) && !row.starts_with(start)) {
  }
  Metrics scores;
  if (!rows) return scores;
  for (const auto& [name, value] : parse_row(row)) {
    if (name.starts_with(kind + "/")) scores.push_back({name.substr(name.find('/') + 1), value});
  }
  return scores;
}

void for_each_row(const fs::path& path, const std::function<void(std::int64_t step, Metrics row)>& visit) {
  std::ifstream rows(path, std::ios::binary);
  for (std::string row; std::getline(rows, row) && !rows.eof(); activity::tick()) {
    if (const std::optional<std::int64_t> step = step_of(row)) visit(*step, parse_row(row));
  }
}

bool ends_with_test(const fs::path& path) { return is_of(last_row(path).first, "test"); }

}  // namespace lockstep
