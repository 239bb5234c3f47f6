#include "common/report/run_history.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <ranges>
#include <span>

#include <nlohmann/json.hpp>

#include "common/activity.hpp"
#include "common/config/yaml.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/main_metric.hpp"
#include "common/text.hpp"

namespace lockstep::report {
namespace {

using nlohmann::json;

/// The numbers and nulls of one line of metrics.jsonl. It builds no tree, as there may be millions.
class Row final : public json::json_sax_t {
 public:
  using Entry = std::pair<std::string, double>;

  bool read(const std::string& line) {
    size_ = 0;
    depth_ = 0;
    return json::sax_parse(line, this) && find("step") >= 0 && find("step") < 1e18;
  }

  std::span<const Entry> entries() const { return std::span(entries_).first(size_); }

  /// NaN if it is missing.
  double find(std::string_view name) const {
    const auto found = std::ranges::find(entries(), name, &Entry::first);
    return found == entries().end() ? std::nan("") : found->second;
  }

  bool key(string_t& name) override {
    key_ = name;
    return true;
  }
  bool null() override { return add(std::nan("")); }
  bool number_integer(number_integer_t value) override { return add(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool boolean(bool) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(std::size_t) override { return ++depth_ > 0; }
  bool end_object() override { return --depth_ >= 0; }
  bool start_array(std::size_t) override { return depth_++ > 0; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(std::size_t, const std::string&, const json::exception&) override { return false; }

 private:
  bool add(double value) {
    if (depth_ != 1) return true;
    if (size_ == entries_.size()) entries_.emplace_back();
    entries_[size_].first = key_;
    entries_[size_++].second = value;
    return true;
  }

  std::vector<Entry> entries_;
  std::size_t size_ = 0;
  std::string key_;
  int depth_ = 0;
};

/// Scores are KIND/METRIC, and KIND/METRIC/CLASS for a class, whose name may have slashes. With named sets,
/// the set follows the kind, and so no score has just one slash.
void add_scores(RunHistory& run, const Row& row, double step, std::string_view kind) {
  const bool named = std::ranges::none_of(row.entries(), [kind](const Row::Entry& entry) {
    return entry.first.starts_with(kind) && entry.first.find('/', kind.size()) == std::string::npos;
  });
  const bool counts = kind == "test/" || !run.best_step || step == static_cast<double>(*run.best_step);
  for (const auto& [name, value] : row.entries()) {
    if (!name.starts_with(kind)) continue;
    const std::size_t metric = named ? name.find('/', kind.size()) + 1 : kind.size();
    if (const std::size_t end = name.find('/', metric); end == std::string::npos) {
      run.curves[name].add(step, value);
      if (counts) run.scores[name] = value;
    } else if (counts) {
      run.classes[name.substr(0, metric - 1)][name.substr(end + 1)][name.substr(metric, end - metric)] =
          value;
    }
  }
}

void add_row(RunHistory& run, const Row& row) {
  const double step = row.find("step");
  run.steps = std::max(run.steps, static_cast<std::int64_t>(step));
  for (const auto& [name, value] : row.entries()) {
    if (name != "step" && !is_score(name)) run.curves[name].add(step, value);
  }
  for (const std::string_view kind : {"eval/", "test/"}) add_scores(run, row, step, kind);

  const double seconds = row.find("time/step_seconds");
  if (std::isnan(seconds) || seconds <= 0) return;
  run.seconds += seconds;
  const auto count = [&](std::string_view name, double& total, Curve& per_second) {
    const double amount = row.find(name);
    if (std::isnan(amount)) return;
    total += amount;
    per_second.add(step, amount / seconds, seconds);
  };
  count("train/samples", run.samples, run.samples_per_second);
  count("train/tokens", run.tokens, run.tokens_per_second);
}

/// Follows the rows for the main metric of the evaluation that counts.
class HeadlineReader {
 public:
  void add(RunHistory& run, const Row& row) {
    const auto entries = row.entries();
    if (entries.size() < 2 || !is_score(entries[1].first)) return;
    const auto step = static_cast<std::int64_t>(row.find("step"));
    const bool is_test = entries[1].first.starts_with("test/");
    if (step == 0) start_ = row;
    if (!is_test && step != run.best_step.value_or(step)) return;
    const auto names = entries | std::views::keys;
    const auto chosen = run.settings.find("save_best.metric");
    const MainMetric main = main_metric(std::vector<std::string>(names.begin(), names.end()),
                                        chosen == run.settings.end() ? "" : chosen->second);
    const std::string within_set = main.name.substr(main.name.starts_with(main.set) ? main.set.size() : 0);
    RunHistory::Headline& headline = run.headline;
    if (is_test) {
      if (headline.test_metric.empty()) headline.test_metric = within_set;
      headline.test = row.find(main.set + headline.test_metric);
      return;
    }
    headline = {.metric = main.name.substr(main.name.find('/') + 1),
                .test_metric = within_set,
                .value = row.find(main.name)};
    // A resumed run may have been given other evaluation rows.
    if (step > 0 && start_.find(main.samples()) == row.find(main.samples()))
      headline.start = start_.find(main.name);
  }

 private:
  Row start_;
};

std::string one_line(const Value& value) {
  if (value.is_null()) return "null";
  if (value.is_text()) return value.text;
  std::vector<std::string> items;
  items.reserve(value.items.size());
  for (const Value& item : value.items)
    items.push_back((value.is_map() ? item.key + ": " : "") + one_line(item));
  return value.is_map() ? "{" + join(items) + "}" : "[" + join(items) + "]";
}

void flatten(const Value& map, const std::string& prefix, std::map<std::string, std::string>& settings) {
  for (const Value& item : map.items) {
    if (item.is_map()) {
      flatten(item, prefix + item.key + ".", settings);
    } else {
      settings[prefix + item.key] = one_line(item);
    }
  }
}

/// As plain YAML, so that it may be any version's.
void read_config(RunHistory& run, const fs::path& path) {
  try {
    run.config = read_file(path);
    if (const Value root = read_yaml_file(path); root.is_map()) flatten(root, "", run.settings);
  } catch (const InputError& error) {
    log::warning("{}", error.what());
  }
}

/// An empty object if there is none.
json read_final_state(const RunFolder& folder) {
  std::ifstream file(folder.final_model() / "lockstep.json");
  const json state = json::parse(file, nullptr, false);
  return state.is_object() ? state : json::object();
}

/// A run that was made longer keeps its first final/ until it finishes again.
bool ends_at(const RunFolder& folder, std::int64_t step) {
  const std::string next = fmt::format("{{\"step\": {},", step + 1);
  std::ifstream lines(folder.metrics(), std::ios::binary);
  for (std::string line; std::getline(lines, line); activity::tick()) {
    if (line.starts_with(next)) return false;
  }
  return true;
}

}  // namespace

bool is_score(std::string_view metric) { return metric.starts_with("eval/") || metric.starts_with("test/"); }

RunHistory read_history(const RunFolder& folder) {
  if (std::error_code error; !fs::is_regular_file(folder.metrics(), error)) {
    throw InputError(
        "'{}' is not a run folder: {}; name a run's save_folder", folder.root().string(),
        fs::is_directory(folder.root(), error) ? "it has no metrics.jsonl" : "there is no such folder");
  }
  std::ifstream lines(folder.metrics(), std::ios::binary);
  if (!lines) throw InputError("cannot read {}: {}", folder.metrics().string(), errno_text());
  RunHistory run{.folder = folder.root(), .name = fs::canonical(folder.root()).filename(), .config = {}};
  const json state = read_final_state(folder);
  const std::int64_t last_step = state.value("/progress/step"_json_pointer, std::int64_t{-1});
  const std::int64_t best_step = state.value("/best/step"_json_pointer, last_step);
  if (best_step != last_step && ends_at(folder, last_step)) run.best_step = best_step;
  run.events = read_events(folder, run.best_step);
  read_config(run, folder.config());
  if (const auto name = run.settings.find("run_name"); name != run.settings.end()) run.name = name->second;

  Row row;
  HeadlineReader headline;
  for (std::string line; std::getline(lines, line); activity::tick()) {
    if (row.read(line)) {
      add_row(run, row);
      headline.add(run, row);
    } else if (!lines.eof() && !trim(line).empty()) {  // the last line may be half written
      ++run.damaged_rows;
    }
  }
  if (lines.bad()) throw InputError("cannot read {}: {}", folder.metrics().string(), errno_text());
  run.finished = last_step == run.steps;
  if (run.damaged_rows > 0)
    log::warning("the report leaves out {} of {}", counted(run.damaged_rows, "damaged line"),
                 folder.metrics().string());
  return run;
}

}  // namespace lockstep::report
