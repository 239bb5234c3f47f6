#include "worker/telemetry/metrics_file.hpp"

#include <cmath>
#include <fstream>

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"

namespace lockstep {
namespace {

constexpr std::string_view row_start = "{\"step\": ";

}  // namespace

MetricsFile::MetricsFile(const fs::path& path, std::int64_t last_step, bool redoes_evaluation)
    : file_(File::append(path)) {
  // Rows are in the order of their steps, so cutting the file short is all it takes.
  std::ifstream rows(path, std::ios::binary);
  std::uintmax_t kept = 0;
  for (std::string row; last_step > 0 && std::getline(rows, row) && !rows.eof(); kept += row.size() + 1) {
    if (!row.starts_with(row_start)) continue;
    const auto step = parse_integer(row.substr(row_start.size(), row.find(',') - row_start.size()));
    const bool redone = redoes_evaluation && step == last_step && row.find("\"eval/") != std::string::npos;
    if (step > last_step || redone) break;
  }
  fs::resize_file(path, kept);
}

void MetricsFile::write_step(const StepReport& report) {
  Metrics row{{"train/loss", report.loss},
              {"train/grad_norm", report.gradient_norm},
              {"train/lr", report.rate},
              {"train/samples", static_cast<double>(report.samples)},
              {"train/tokens", static_cast<double>(report.tokens)},
              {"time/step_seconds", report.seconds}};
  if (report.loss_scale) row.push_back({"train/loss_scale", *report.loss_scale});
  write(report.step, "", row);
}

void MetricsFile::write_evaluation(std::int64_t step, const Metrics& metrics) {
  write(step, "eval/", metrics);
}

void MetricsFile::write(std::int64_t step, const std::string& prefix, const Metrics& metrics) {
  std::string row = fmt::format("{}{}", row_start, step);
  for (const auto& [name, value] : metrics) {
    // fmt writes the shortest digits that read back as the same double. JSON has no NaN.
    row +=
        fmt::format(", \"{}{}\": {}", prefix, name, std::isfinite(value) ? fmt::format("{}", value) : "null");
  }
  file_.write(row + "}\n");
}

}  // namespace lockstep
