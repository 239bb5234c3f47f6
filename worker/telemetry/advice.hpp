#pragma once

#include "common/config/config.hpp"
#include "worker/telemetry/learning_curve.hpp"

namespace lockstep {

/// The last lines of a run's summary: what was found, and which settings to try. None if nothing was.
std::vector<std::string> advise(const Assessment& assessment, const Config& config);

}  // namespace lockstep
