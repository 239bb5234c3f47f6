#include "common/report/ranking.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <spdlog/fmt/fmt.h>

#include "common/report/markup.hpp"
#include "common/text.hpp"

namespace lockstep::report {
namespace {

using Counts = std::map<TrialStatus, int>;

std::string format_memory(double bytes) {
  return std::isfinite(bytes) ? format_bytes(std::llround(bytes)) : format_value(bytes);
}

std::string list(const Counts& counts) {
  std::vector<std::string> parts;
  for (const auto& [status, count] : counts) parts.push_back(fmt::format("{} {}", count, in_words(status)));
  return join(parts);
}

std::string outcome(const Standing& standing) {
  if (standing.trials.size() == 1) return in_words(standing.trials.front()->status);
  Counts counts;
  for (const TrialResult* trial : standing.trials) ++counts[trial->status];
  return list(counts);
}

}  // namespace

double median(std::vector<double> values) {
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return TrialResult::missing;
  std::ranges::sort(values);
  return std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2]);
}

std::string in_words(TrialStatus status) { return join(split(name_of(status), '_'), " "); }

std::vector<double> Standing::values(double TrialResult::* field) const {
  std::vector<double> found;
  for (const TrialResult* trial : trials) {
    if (trial->status == TrialStatus::ok) found.push_back(trial->*field);
  }
  return found;
}

Ranking::Ranking(const SweepRecord& record, const std::vector<TrialResult>& trials) : sweep(record) {
  std::map<std::vector<Assignment>, std::size_t> places;
  std::size_t parameters = std::numeric_limits<std::size_t>::max();
  for (const TrialResult& trial : trials) {
    if (trial.sweep != sweep.id) continue;
    const auto [place, is_new] = places.emplace(trial.parameters, standings.size());
    (is_new ? standings.emplace_back() : standings[place->second]).trials.push_back(&trial);
    parameters = std::min(parameters, trial.parameters.size());
  }
  for (std::size_t at = 0; !places.empty() && at < parameters; ++at) {
    const Assignment& first = places.begin()->first[at];
    if (std::ranges::any_of(places, [&](const auto& other) { return other.first[at] != first; }))
      varied.push_back(at);
  }
  std::ranges::stable_sort(standings, {}, [&](const Standing& standing) {
    const std::vector<double> values = standing.values();
    if (values.empty()) return std::pair(2, 0.0);
    return std::pair(int{values.size() < standing.trials.size()}, (sweep.maximize ? -1 : 1) * median(values));
  });
}

std::string Ranking::format(double value) const {
  return sweep.metric == memory_metric ? format_memory(value) : format_value(value);
}

std::vector<std::vector<std::string>> Ranking::table() const {
  struct Column {
    const char* metric;
    const char* heading;
    double TrialResult::* field;
    std::string (*format)(double);
  };
  std::vector<Column> columns{{samples_metric, "samples/s", &TrialResult::samples_per_second, format_value},
                              {tokens_metric, "tokens/s", &TrialResult::tokens_per_second, format_value},
                              {memory_metric, "peak memory", &TrialResult::peak_memory, format_memory}};
  std::string heading = sweep.metric;
  if (const auto same = std::ranges::find(columns, sweep.metric, &Column::metric); same != columns.end()) {
    heading = same->heading;
    columns.erase(same);
  }

  std::vector<std::vector<std::string>> rows{{"rank", "trial"}};
  for (const std::size_t at : varied) rows[0].push_back(standings[0].trials[0]->parameters[at].name);
  rows[0].insert(rows[0].end(), {heading, "spread"});
  for (const Column& column : columns) rows[0].emplace_back(column.heading);
  rows[0].emplace_back("status");

  const std::string none = format_value(TrialResult::missing);
  for (const Standing& standing : standings) {
    const TrialResult& first = *standing.trials.front();
    const std::vector<double> values = standing.values();
    std::vector<std::string> row{values.empty() ? none : std::to_string(rows.size()),
                                 std::to_string(first.number)};
    for (const std::size_t at : varied) row.push_back(first.parameters[at].text());
    row.push_back(format(median(values)));
    row.push_back(values.size() < 2
                      ? none
                      : format(std::ranges::min(values)) + " to " + format(std::ranges::max(values)));
    for (const Column& column : columns) row.push_back(column.format(median(standing.values(column.field))));
    row.push_back(outcome(standing));
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string Ranking::tally() const {
  Counts counts;
  std::int64_t done = 0;
  for (const Standing& standing : standings) {
    for (const TrialResult* trial : standing.trials) ++counts[trial->status];
    done += std::ssize(standing.trials);
  }
  return fmt::format("{} of {}{}{}", done, counted(std::max(done, sweep.planned), "trial"),
                     done > 0 ? ": " : "", list(counts));
}

const TrialResult* Ranking::best() const {
  return standings.empty() || standings[0].values().empty() ? nullptr : standings[0].trials[0];
}

}  // namespace lockstep::report
