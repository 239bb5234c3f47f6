#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "common/run_folder.hpp"

// What the folder of `lockstep sweep` holds.
namespace lockstep {

/// The metrics that a sweep takes from a window of a trial's steps, and not from a whole run.
inline constexpr const char* samples_metric = "samples_per_second";
inline constexpr const char* tokens_metric = "tokens_per_second";
inline constexpr const char* memory_metric = "peak_memory";

/// One parameter's value in one trial.
struct Assignment {
  std::string name;
  std::string json;

  /// For people: text without its quotes.
  std::string text() const;
  auto operator<=>(const Assignment&) const = default;
};

/// "a=1 b=two".
std::string describe(const std::vector<Assignment>& parameters);

enum class TrialStatus { ok, failed, out_of_memory, unsupported };

std::string name_of(TrialStatus status);

/// One job of a sweep. A number that it did not give is NaN.
struct TrialResult {
  static constexpr double missing = std::numeric_limits<double>::quiet_NaN();

  std::string sweep;        ///< its id
  std::int64_t number = 1;  ///< of the parameters' values
  std::int64_t repeat = 1;
  std::vector<Assignment> parameters{};
  TrialStatus status = TrialStatus::failed;
  double value = missing;  ///< of the sweep's metric
  double samples_per_second = missing;
  double tokens_per_second = missing;
  double peak_memory = missing;  ///< rank 0's, in bytes
  std::int64_t steps = 0;        ///< that the speeds are of
  double seconds = 0;            ///< of those steps
  int workers = 0;
  std::string message{};
};

struct SweepRecord {
  std::string id;  ///< from its file's name
  std::string title{};
  std::string description{};
  std::string metric{};
  bool maximize = false;
  std::int64_t planned = 0;  ///< trials, with their repeats
  std::vector<std::string> notes{};
  /// What all its trials must have in common to be compared, by a name for messages.
  std::map<std::string, std::string> basis{};

  bool is_better(double value, double other) const { return maximize ? value > other : value < other; }
};

struct SweepResults {
  std::vector<SweepRecord> sweeps;
  std::vector<TrialResult> trials;  ///< in the order that they ran
};

class SweepFolder {
 public:
  explicit SweepFolder(fs::path root) : root_(std::move(root)) {}

  const fs::path& root() const { return root_; }
  fs::path record() const { return root_ / "sweep.json"; }
  fs::path results() const { return root_ / "results.jsonl"; }
  fs::path spreadsheet() const { return root_ / "results.csv"; }
  fs::path trials() const { return root_ / "trials"; }
  RunFolder trial(const TrialResult& trial) const;

  bool holds_sweeps() const;
  /// An InputError, with the file and line, for what it cannot read.
  SweepResults read() const;
  /// Replaces each file atomically.
  void write(const SweepResults& results) const;

 private:
  fs::path root_;
};

/// "0007", or "0007-2" for the second repeat.
std::string label_of(const TrialResult& trial);

}  // namespace lockstep
