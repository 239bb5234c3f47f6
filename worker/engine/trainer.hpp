#pragma once

#include "worker/engine/training_run.hpp"

namespace lockstep {

/// Trains a loaded run on from its progress, and writes final/. Returns false if it saved and stopped before
/// the end.
bool train(TrainingRun& run);

/// Trains a run that has only read its start on to `step`, with no evaluation and nothing written.
void replay(TrainingRun& run, std::int64_t step);

}  // namespace lockstep
