#pragma once

#include <span>
#include <string>

#include "common/metric_mode.hpp"

namespace lockstep {

/// The one number by which a run is judged.
struct MainMetric {
  std::string name;  ///< in full, such as "eval/dev/accuracy"
  std::string set;   ///< the start of the names of its evaluation set, such as "eval/dev/"
  MetricMode mode = MetricMode::max;

  std::string loss() const { return set + "loss"; }
  std::string samples() const { return set + "samples"; }
};

/// `names` are those of an evaluation's row, in its order. The result is `chosen`, which is the value of
/// `save_best.metric`, if the row has that. Otherwise it is the usual metric for the kind of scores that the
/// first set has, or else that set's loss.
MainMetric main_metric(std::span<const std::string> names, const std::string& chosen = {},
                       MetricMode mode = MetricMode::automatic);

}  // namespace lockstep
