#include "common/report/run_details.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <set>

#include <spdlog/fmt/fmt.h>

#include "common/report/charts.hpp"
#include "common/text.hpp"

namespace lockstep::report {
namespace {

constexpr std::size_t most_ranks = 32;
constexpr std::size_t most_rows = 24;
constexpr std::size_t most_classes_in_narrow_card = 6;

/// Those with the most and the least of each phase, as a straggler is among them, and then the first.
std::set<std::size_t> ranks_to_show(const BarChart& chart) {
  std::set<std::size_t> ranks;
  for (std::size_t part = 0; part < chart.parts.size(); ++part) {
    const auto [least, most] = std::ranges::minmax_element(
        chart.bars, {}, [part](const BarChart::Bar& bar) { return bar.values[part]; });
    ranks.insert(least - chart.bars.begin());
    ranks.insert(most - chart.bars.begin());
  }
  for (std::size_t rank = 0; rank < chart.bars.size() && ranks.size() < most_ranks; ++rank)
    ranks.insert(rank);
  return ranks;
}

Html confusion_card(const RunHistory& run, const std::string& set, const RunEvents::Confusion& confusion) {
  CountMatrix matrix{"predicted →\nactual ↓", confusion.classes, confusion.counts, confusion.classes.size()};
  std::string note =
      fmt::format("{}, {}, step {}", run.name, set, format_value(static_cast<double>(confusion.step)));
  if (confusion.pooled > 0) {
    matrix.names.push_back("(" + counted(confusion.pooled, "other") + ")");
    note += "; the classes with the most errors";
  }
  return card(
      "Confusion matrix", note, draw(matrix),
      matrix.names.size() > most_classes_in_narrow_card || std::ranges::any_of(matrix.names, is_long_name));
}

Html scores_card(const RunHistory& run, const std::string& set, const RunHistory::ClassScores& classes) {
  std::set<std::string> metrics;
  std::vector<std::pair<double, std::string>> weakest;
  for (const auto& [name, scores] : classes) {
    double lowest = HUGE_VAL;
    for (const auto& [metric, value] : scores) {
      metrics.insert(metric);
      lowest = std::fmin(lowest, value);
    }
    weakest.emplace_back(lowest, name);
  }
  std::ranges::sort(weakest);
  weakest.resize(std::min(weakest.size(), most_rows));

  std::vector<Html> headings{"class"};
  for (const std::string& metric : metrics) headings.push_back(escape(metric));
  std::vector<std::vector<Html>> rows;
  for (const auto& [lowest, name] : weakest) {
    rows.push_back({breakable(name)});
    const auto& scores = classes.at(name);
    for (const std::string& metric : metrics)
      rows.back().push_back(format_value(scores.contains(metric) ? scores.at(metric) : std::nan("")));
  }
  const std::string which = rows.size() < classes.size()
                                ? fmt::format("the weakest {} of {}", rows.size(), classes.size())
                                : "weakest first";
  return card("By class", run.name + ", " + set + ", " + which, table(headings, rows),
              std::ranges::any_of(weakest, is_long_name, &std::pair<double, std::string>::second));
}

std::string format_date(std::time_t time) {
  std::tm parts{};
  std::string text(32, '\0');
  text.resize(
      ::gmtime_r(&time, &parts) == nullptr ? 0 : std::strftime(text.data(), text.size(), "%F %T", &parts));
  return text;
}

}  // namespace

Html time_card(const RunHistory& run) {
  const std::vector<PhaseSeconds>& times = run.events.times;
  std::set<std::string> phases;
  for (const PhaseSeconds& rank : times) {
    for (const auto& [phase, seconds] : rank) phases.insert(phase);
  }
  BarChart all{{phases.begin(), phases.end()}, {}, format_seconds};
  for (const PhaseSeconds& rank : times) {
    all.bars.push_back({fmt::format("rank {}", all.bars.size()), {}});
    for (const std::string& phase : phases)
      all.bars.back().values.push_back(rank.contains(phase) ? rank.at(phase) : 0);
  }
  BarChart shown{all.parts, {}, all.format};
  for (const std::size_t rank : ranks_to_show(all)) shown.bars.push_back(all.bars[rank]);
  std::vector<std::string> notes;
  if (run.events.starts.size() > 1)
    notes.push_back(fmt::format("summed over {} starts", run.events.starts.size()));
  if (shown.bars.size() < times.size())
    notes.push_back(
        fmt::format("{} of {} ranks, with each phase's extremes", shown.bars.size(), times.size()));
  return card(run.name, join(notes, "; "), draw(shown), true);
}

Html class_cards(const RunHistory& run) {
  Html html;
  for (const auto& [set, confusion] : run.events.confusions) html += confusion_card(run, set, confusion);
  for (const auto& [set, classes] : run.classes) html += scores_card(run, set, classes);
  return html;
}

Html starts_card(const RunHistory& run) {
  const std::vector<RunEvents::Start>& starts = run.events.starts;
  if (starts.empty() || starts.back().step == 0) return {};
  std::vector<std::vector<Html>> rows;
  for (std::size_t at = starts.size() - std::min(starts.size(), most_rows); at < starts.size(); ++at) {
    rows.push_back({format_date(starts[at].time), format_value(static_cast<double>(starts[at].step)),
                    std::to_string(starts[at].world_size)});
  }
  return card(run.name,
              rows.size() < starts.size() ? fmt::format("the last {} of {}", rows.size(), starts.size()) : "",
              table({"time (UTC)", "after step", "workers"}, rows));
}

}  // namespace lockstep::report
