#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/run_folder.hpp"

// logs/events.jsonl: what a report needs and metrics.jsonl lacks.
namespace lockstep {

/// One rank's seconds, by the name of the phase.
using PhaseSeconds = std::map<std::string, double>;

/// Rows by their (actual, predicted) class.
using ClassPairCounts = std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t>;

/// A step whose loss is far above those before it.
struct LossSpike {
  std::int64_t step = 0;
  double loss = 0;
  std::string command;  ///< that shows its rows
};

/// Appends to the file. No run depends on it, so a write that fails is one warning, and never throws.
class EventLog {
 public:
  static constexpr std::size_t most_classes = 24;

  /// Records a start that continues after `step`. A start at step 0 begins the file anew.
  EventLog(const RunFolder& folder, std::int64_t step, int world_size);

  /// By rank, since this start. Each call supersedes the one before.
  void write_times(const std::vector<PhaseSeconds>& ranks);
  void write_spike(const LossSpike& spike);
  /// Of more than `most_classes`, it keeps those with the most errors and pools the others.
  void write_confusion(std::int64_t step, const std::string& set, const std::vector<std::string>& classes,
                       const ClassPairCounts& counts);

 private:
  void append(const std::string& line);

  std::optional<File> file_;
};

struct RunEvents {
  struct Start {
    std::int64_t step = 0;
    int world_size = 1;
    std::int64_t time = 0;  ///< seconds since 1970
  };

  struct Confusion {
    std::int64_t step = 0;
    std::vector<std::string> classes;
    std::int64_t pooled = 0;                        ///< further classes, which share a last row and column
    std::vector<std::vector<std::int64_t>> counts;  ///< [actual][predicted]
  };

  std::vector<Start> starts;
  std::vector<LossSpike> spikes;
  std::vector<PhaseSeconds> times;              ///< by rank, summed over the starts
  std::map<std::string, Confusion> confusions;  ///< each set's latest
};

/// Leaves out lines that are cut short, and what a later start went back on. Empty if there is no file.
/// With `best_step`, the evaluations' confusion matrices are that step's.
RunEvents read_events(const RunFolder& folder, std::optional<std::int64_t> best_step = {});

}  // namespace lockstep
