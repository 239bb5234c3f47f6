#pragma once

#include "common/report/markup.hpp"
#include "common/report/sweep_results.hpp"

namespace lockstep::report {

/// A sweep's ranked table, a plot for each parameter that varies, and why trials failed.
Html draw(const SweepRecord& sweep, const std::vector<TrialResult>& trials);

}  // namespace lockstep::report
