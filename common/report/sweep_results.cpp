#include "common/report/sweep_results.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <nlohmann/json.hpp>

#include "common/csv.hpp"
#include "common/errors.hpp"
#include "common/json_line.hpp"
#include "common/json_nesting.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

constexpr int record_format = 1;
constexpr std::array status_names{"ok", "failed", "out_of_memory", "unsupported"};

std::string dump(const Json& json, int indent = -1) { return dump_json(json, indent) + "\n"; }

Json parse(const std::string& text, const std::string& origin) {
  refuse_deep_json(text, origin);
  return Json::parse(text);
}

Json to_json(const SweepRecord& sweep) {
  return {{"id", sweep.id},         {"name", sweep.title},        {"description", sweep.description},
          {"metric", sweep.metric}, {"maximize", sweep.maximize}, {"planned", sweep.planned},
          {"notes", sweep.notes},   {"basis", sweep.basis}};
}

SweepRecord read_sweep(const Json& json) {
  return {json.at("id"),       json.at("name"),    json.at("description"), json.at("metric"),
          json.at("maximize"), json.at("planned"), json.at("notes"),       json.at("basis")};
}

Json to_json(const TrialResult& trial, const SweepResults& results) {
  Json parameters = Json::object();
  for (const auto& [name, json] : trial.parameters) parameters[name] = Json::parse(json);
  return {{"sweep", trial.sweep},
          {"trial", trial.number},
          {"repeat", trial.repeat},
          {"status", name_of(trial.status)},
          {"parameters", parameters},
          {"metric", std::ranges::find(results.sweeps, trial.sweep, &SweepRecord::id)->metric},
          {"value", trial.value},
          {samples_metric, trial.samples_per_second},
          {tokens_metric, trial.tokens_per_second},
          {memory_metric, std::isfinite(trial.peak_memory) ? Json(std::llround(trial.peak_memory)) : Json()},
          {"steps", trial.steps},
          {"seconds", trial.seconds},
          {"workers", trial.workers},
          {"message", trial.message}};
}

std::optional<TrialResult> read_trial(const std::string& line, const std::string& origin) try {
  const Json row = parse(line, origin);
  const auto number = [&](const char* name) {
    return row.at(name).is_null() ? TrialResult::missing : row.at(name).get<double>();
  };
  const auto* const status = std::ranges::find(status_names, row.at("status").get<std::string>());
  if (status == status_names.end()) return std::nullopt;
  TrialResult trial{.sweep = row.at("sweep"),
                    .number = row.at("trial"),
                    .repeat = row.at("repeat"),
                    .status = static_cast<TrialStatus>(status - status_names.begin()),
                    .value = number("value"),
                    .samples_per_second = number(samples_metric),
                    .tokens_per_second = number(tokens_metric),
                    .peak_memory = number(memory_metric),
                    .steps = row.at("steps"),
                    .seconds = row.at("seconds"),
                    .workers = row.at("workers"),
                    .message = row.at("message")};
  for (const auto& [name, value] : row.at("parameters").items())
    trial.parameters.push_back({name, value.dump()});
  const bool has_value = trial.status != TrialStatus::ok || std::isfinite(trial.value);
  return has_value && trial.number > 0 && trial.repeat > 0 ? std::optional(trial) : std::nullopt;
} catch (const Json::exception&) {
  return std::nullopt;
}

/// The rows of results.jsonl, with a column for each parameter of any of them.
std::string to_csv(const std::vector<Json>& rows) {
  std::vector<std::string> parameters;
  for (const Json& row : rows) {
    for (const auto& [name, value] : row.at("parameters").items()) {
      if (std::ranges::count(parameters, name) == 0) parameters.push_back(name);
    }
  }
  const auto field = [](const Json& value) {
    if (value.is_null() || (value.is_number_float() && !std::isfinite(value.get<double>())))
      return std::string();
    return csv_field(value.is_string() ? value.get<std::string>() : value.dump());
  };
  std::string header;
  std::string body;
  for (const Json& row : rows) {
    std::vector<std::string> names;
    std::vector<std::string> fields;
    const auto add = [&](const std::string& name, const Json& value) {
      names.push_back(csv_field(name));
      fields.push_back(field(value));
    };
    for (const auto& [name, value] : row.items()) {
      if (!value.is_object()) {
        add(name, value);
        continue;
      }
      for (const std::string& parameter : parameters) add(parameter, value.value(parameter, Json()));
    }
    header = join(names, ",") + "\n";
    body += join(fields, ",") + "\n";
  }
  return header + body;
}

}  // namespace

std::string Assignment::text() const {
  // With an escape, the quotes stay: a line break or a terminal's command then shows as what it is.
  const bool plain = json.starts_with('"') && json.size() > 2 && json.find('\\') == std::string::npos;
  return plain ? json.substr(1, json.size() - 2) : json;
}

std::string describe(const std::vector<Assignment>& parameters) {
  std::vector<std::string> words;
  words.reserve(parameters.size());
  for (const Assignment& parameter : parameters) words.push_back(parameter.name + "=" + parameter.text());
  return join(words, " ");
}

std::string name_of(TrialStatus status) { return status_names.at(static_cast<std::size_t>(status)); }

std::string label_of(const TrialResult& trial) {
  return fmt::format("{:04}{}", trial.number, trial.repeat > 1 ? fmt::format("-{}", trial.repeat) : "");
}

RunFolder SweepFolder::trial(const TrialResult& trial) const {
  return RunFolder(trials() / trial.sweep / label_of(trial));
}

bool SweepFolder::holds_sweeps() const {
  std::error_code missing;
  return fs::is_regular_file(record(), missing);
}

SweepResults SweepFolder::read() const {
  SweepResults read;
  try {
    const Json saved = parse(read_file(record()), record());
    if (saved.at("lockstep_sweep") != record_format)
      throw InputError("{} is from a newer version of Lockstep", record().string());
    for (const Json& sweep : saved.at("sweeps")) read.sweeps.push_back(read_sweep(sweep));
  } catch (const Json::exception&) {
    throw InputError("{} is damaged, or was not written by Lockstep; choose another folder",
                     record().string());
  }
  if (!fs::exists(results())) return read;
  for (int number = 1; const std::string& line : split(read_file(results()), '\n')) {
    const std::string origin = fmt::format("{}:{}", results().string(), number++);
    if (trim(line).empty()) continue;
    const auto trial = read_trial(line, origin);
    if (!trial || std::ranges::count(read.sweeps, trial->sweep, &SweepRecord::id) == 0)
      throw InputError("{}: this is not a trial of this sweep; remove the line, and its trial runs again",
                       origin);
    read.trials.push_back(*trial);
  }
  return read;
}

void SweepFolder::write(const SweepResults& results) const {
  Json sweeps = Json::array();
  for (const SweepRecord& sweep : results.sweeps) sweeps.push_back(to_json(sweep));
  write_file_atomically(record(), dump({{"lockstep_sweep", record_format}, {"sweeps", sweeps}}, 2));
  std::vector<Json> rows;
  std::string lines;
  for (const TrialResult& trial : results.trials) lines += dump(rows.emplace_back(to_json(trial, results)));
  write_file_atomically(this->results(), lines);
  write_file_atomically(spreadsheet(), to_csv(rows));
}

}  // namespace lockstep
