#include "worker/telemetry/console.hpp"

#include <algorithm>
#include <cmath>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

/// The bar's speed forgets a step in about this time.
constexpr double memory_seconds = 20;

bool is_detail(std::string_view name) {
  return name.find('/') != std::string_view::npos || name == "loss_min" || name == "loss_max" ||
         name == "loss_std";
}

/// "dev:  loss 0.3121  accuracy 0.9100", for each set.
std::vector<std::string> describe_sets(const Metrics& metrics) {
  const bool named = std::ranges::all_of(
      metrics, [](const Metric& metric) { return metric.name.find('/') != std::string::npos; });
  const auto set_of = [named](const Metric& metric) {
    return metric.name.substr(0, named ? metric.name.find('/') + 1 : 0);
  };
  std::vector<std::string> sets;
  for (auto metric = metrics.begin(); metric != metrics.end();) {
    const std::string set = set_of(*metric);
    std::vector<std::string> parts;
    if (named) parts.push_back(set.substr(0, set.size() - 1) + ":");
    for (; metric != metrics.end() && set_of(*metric) == set; ++metric) {
      const std::string name = metric->name.substr(set.size());
      if (!is_detail(name))
        parts.push_back(fmt::format("{} {:.{}f}", name, metric->value, name == "samples" ? 0 : 4));
    }
    sets.push_back(join(parts, "  "));
  }
  return sets;
}

}  // namespace

void Console::Window::add(const StepReport& report, double kept) {
  steps = steps * kept + 1;
  samples = samples * kept + static_cast<double>(report.samples);
  tokens = tokens * kept + static_cast<double>(report.tokens);
  seconds = seconds * kept + report.seconds;
}

Console::Console(std::int64_t total_steps, std::int64_t steps_per_epoch, const ConsoleOptions& options)
    : total_steps_(total_steps),
      steps_per_epoch_(steps_per_epoch),
      bar_(options.progress_bar ? ProgressLine::open() : nullptr),
      shows_lines_(options.log_to_console.value_or(!bar_)) {}

void Console::step(const StepReport& report, bool due) {
  since_line_.add(report);
  since_start_.add(report);
  // The first step pays for warming up, and says little about the others.
  recent_.add(report, since_start_.steps == 2 ? 0 : std::exp(-report.seconds / memory_seconds));
  if (bar_) draw(report);
  if (due || since_start_.steps == 1) print(report);
}

std::string Console::position(std::string_view kind, std::int64_t step) const {
  return fmt::format("{} {:>{}}/{}", kind, step, std::to_string(total_steps_).size(), total_steps_);
}

double Console::seconds_left(std::int64_t step, const Window& window) const {
  return window.seconds / window.steps * static_cast<double>(total_steps_ - step);
}

std::string Console::time_left(std::int64_t step, const Window& window) const {
  return format_duration(seconds_left(step, window)) + " left";
}

void Console::draw(const StepReport& report) {
  const auto step = static_cast<double>(report.step);
  ProgressText text{position("step", report.step),
                    step / static_cast<double>(total_steps_),
                    {{fmt::format("epoch {:.2f}", step / static_cast<double>(steps_per_epoch_)), 4},
                     {fmt::format("loss {:.4f}", report.loss), 0},
                     {fmt::format("lr {:.1e}", report.rate), 3},
                     {recent_.tokens > 0 ? fmt::format("{:.0f} tok/s", recent_.tokens / recent_.seconds)
                                         : fmt::format("{:.1f} samples/s", recent_.samples / recent_.seconds),
                      2},
                     {time_left(report.step, recent_), 1}}};
  bar_->show(std::move(text));
}

void Console::print(const StepReport& report) {
  const Window window = std::exchange(since_line_, {});
  const std::string line = fmt::format(
      "{}  epoch {:.2f}  loss {:.4f}  norm {:.3f}  lr {:.2e}  {:.1f} samples/s  {:.0f} tokens/s  {}",
      position("step", report.step), static_cast<double>(report.step) / static_cast<double>(steps_per_epoch_),
      report.loss, report.gradient_norm, report.rate, window.samples / window.seconds,
      window.tokens / window.seconds, time_left(report.step, window));
  if (shows_lines_) return log::info("{}", line);
  try {
    if (const auto path = environment_variable("LOCKSTEP_LOG_FILE"); path && !log_file_)
      log_file_ = File::append(*path);
    if (log_file_) log_file_->write(line + "\n");
  } catch (const Failure& failure) {
    log::debug("{}", failure.what());  // the launcher warns of a log that it cannot write
  }
}

void Console::evaluation(std::int64_t step, const Metrics& metrics, const std::string& kind) {
  for (const std::string& set : last_scores_["last " + kind] = describe_sets(metrics))
    log::info("{}  {}", position(kind, step), set);
}

void Console::replace_scores(std::int64_t step, const Metrics& metrics) {
  last_scores_.erase("last eval");
  last_scores_[fmt::format("eval of final/ (step {})", step)] = describe_sets(metrics);
}

void Console::finish(std::int64_t step, const fs::path& model, const fs::path& report,
                     std::span<const ScoreChange> changes) {
  bar_.reset();
  log::info("Finished after {}. The model is in {}", counted(step, "step"), model.string());
  for (const auto& [title, sets] : last_scores_) {
    for (const std::string& set : sets) log::info("  {:<9}  {}", title, set);
  }
  for (const auto& [metric, before, after, is_worse] : changes) {
    log::info("  change     {} {:.4f} before step 1, {:.4f} now{}", metric, before, after,
              is_worse ? " (worse)" : "");
  }
  if (const Window& all = since_start_; all.seconds > 0) {
    log::info("  speed      {:.1f} samples/s  {:.0f} tokens/s  ({} in {})", all.samples / all.seconds,
              all.tokens / all.seconds, counted(std::llround(all.steps), "step"),
              format_duration(all.seconds));
  }
  if (!report.empty()) log::info("  report     {}", report.string());
}

}  // namespace lockstep
