#pragma once

#include "common/files.hpp"
#include "common/main_metric.hpp"
#include "worker/telemetry/metrics.hpp"

// What a finished run's metrics say of how its training went.
namespace lockstep {

/// The rows of a metrics.jsonl that this is told from.
struct LearningCurve {
  struct Step {
    double loss = 0;
    double rate = 0;
  };
  struct Evaluation {
    std::int64_t step = 0;
    Metrics row;  ///< under its full names
  };

  std::vector<Step> steps;  ///< from step 1
  std::vector<Evaluation> evaluations;
};

LearningCurve read_learning_curve(const fs::path& metrics);

/// A metric before step 1, and of the final model.
struct ScoreChange {
  std::string metric;
  double before = 0;
  double after = 0;
  bool is_worse = false;
};

struct Assessment {
  enum class Finding {
    none,
    worse,           ///< than before step 1, by the main metric
    unchanged,       ///< hardly better than then
    guessing,        ///< a classifier that has not shown that it does better than that
    still_improving  ///< fast, at the end
  };

  std::string metric;                ///< that the finding is about
  std::vector<ScoreChange> changes;  ///< of the main metric and the loss, if step 0 has these rows
  Finding finding = Finding::none;
  bool has_diverged = false;     ///< the loss has been well above where it began
  std::int64_t better_step = 0;  ///< for `worse`: the best of the steps that beat the start, if any did
  std::int64_t rows = 0;         ///< for `guessing`: how many were evaluated
};

/// Judges the model of `model_step`. `chosen` and `mode` are those of `save_best`.
///
/// A run was still improving fast if, in its last part, the main metric or the loss has kept most of the pace
/// of the whole run, and has gained more than noise. The loss counts because accuracy can stall early in a
/// run whose rate is far too low. Time is measured as the sum of the learning rates, since a decaying rate
/// flattens any curve that is drawn against steps. Where the evaluations are too few for that, the training
/// loss stands in.
Assessment assess(const LearningCurve& curve, std::int64_t model_step, const std::string& chosen = {},
                  MetricMode mode = MetricMode::automatic);

}  // namespace lockstep
