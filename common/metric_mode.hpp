#pragma once

#include <string>

namespace lockstep {

/// Whether a metric is best at its "min" or its "max". With the mode "auto", its name decides.
inline std::string mode_of(const std::string& metric, const std::string& mode = "auto") {
  if (mode != "auto") return mode;
  const std::string last = metric.substr(metric.rfind('/') + 1);
  return last == "loss" || last.starts_with("loss_") || last == "perplexity" ? "min" : "max";
}

}  // namespace lockstep
