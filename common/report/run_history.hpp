#pragma once

#include <cmath>
#include <map>

#include "common/report/curve.hpp"
#include "common/run_events.hpp"

namespace lockstep::report {

/// What a run folder says of its run, in a size that does not grow with the steps.
struct RunHistory {
  /// By class, then by metric.
  using ClassScores = std::map<std::string, std::map<std::string, double>>;

  /// The main metric of the scores below. A value that is not known is NaN.
  struct Headline {
    std::string metric{};       ///< without `eval/`
    std::string test_metric{};  ///< the same without the name of its set
    double start = NAN;         ///< before step 1
    double value = NAN;
    double test = NAN;
  };

  fs::path folder;
  std::string name;
  bool finished = false;
  std::string config;                             ///< the file's text
  std::map<std::string, std::string> settings{};  ///< the same, by dotted key

  std::int64_t steps = 0;
  double samples = 0;
  double tokens = 0;
  double seconds = 0;  ///< of the steps
  std::int64_t damaged_rows = 0;

  std::map<std::string, Curve, std::less<>> curves{};  ///< by metric
  Curve samples_per_second{};
  Curve tokens_per_second{};
  /// With `save_best`, the step of the model in final/ if that is an earlier one. The scores are then its
  /// own, and otherwise the latest.
  std::optional<std::int64_t> best_step{};
  std::map<std::string, double> scores{};
  std::map<std::string, ClassScores> classes{};  ///< by set: "eval", "eval/dev", "test"
  Headline headline{};
  RunEvents events{};
};

/// Whether the metric is an evaluation's or a test's.
bool is_score(std::string_view metric);

/// An InputError if the folder has no metrics.jsonl.
RunHistory read_history(const RunFolder& folder);

}  // namespace lockstep::report
