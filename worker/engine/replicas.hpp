#pragma once

#include "worker/engine/training_run.hpp"

// Checks that the ranks' copies of the state are still the same. Both are collectives.
namespace lockstep {

/// Fails on all ranks, naming one whose weights or optimizer state differ from those of most. Only ranks with
/// the same shard, kind of device and number of threads are compared, as others may round differently.
void compare_replicas(const TrainingRun& run);

/// A rank stands by only while its callbacks' states are rank 0's.
void compare_callback_states(TrainingRun& run);

}  // namespace lockstep
