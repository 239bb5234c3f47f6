#pragma once

#include <map>

#include "worker/trackers/tracker.hpp"

// What W&B is told about a run, and the records of a .wandb file that say it.
namespace lockstep::trackers {

/// JSON texts by name. As in Python's JSON, a number may be NaN or Infinity.
using JsonFields = std::map<std::string, std::string>;

struct WandbRun {
  std::string id;
  std::int64_t start_time = 0;
  std::string entity;  ///< empty: the account's own
  std::string project;
  std::string name;
  std::string group;
  std::vector<std::string> tags;
  JsonFields config;
};

struct WandbRow {
  std::int64_t step = -1;
  JsonFields fields{};
};

struct WandbRecord {
  enum class Kind { history, summary, other };

  Kind kind = Kind::other;
  WandbRow row{};
};

std::string json_number(double value);
std::string json_object(const JsonFields& fields);

JsonFields config_fields(const std::string& yaml);
JsonFields entry_fields(const Entry& entry);
/// Copies all but histograms, which would make each update of the summary large.
void update_summary(JsonFields& summary, const JsonFields& fields);

/// A stopped run ends with the status that the program has then.
int exit_code(Outcome outcome);

std::string run_record(const WandbRun& run);
/// `wandb sync` takes a changed config from this, and not from a second run record.
std::string config_record(const JsonFields& fields);
std::string history_record(const WandbRow& row);
std::string summary_record(const JsonFields& fields);
/// Says that the run will go on.
std::string preempting_record();
std::string exit_record(Outcome outcome, double runtime);

WandbRecord parse_record(std::string_view bytes);

}  // namespace lockstep::trackers
