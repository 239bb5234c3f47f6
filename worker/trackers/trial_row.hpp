#pragma once

#include "common/config/config.hpp"

namespace lockstep {

/// Adds the result of a sweep's trial to its run in the config's trackers, and closes that run. `row` is a
/// JSON object of numbers. Its `step` is the run's last, or 0 if the trial sent nothing itself.
void track_trial(const Config& config, const fs::path& row);

}  // namespace lockstep
