#pragma once

#include "worker/engine/plan.hpp"

namespace lockstep {

/// The store that the config asks for. One that never `trains` has no gradients.
std::unique_ptr<ParameterStore> make_store(const Workload& workload, const Process& process,
                                           const Config& config, bool trains);

/// The one place that builds a run from a config. Trains it, and returns the exit status.
int run_training(const Config& config, const RunOptions& options, Process& process, const MakeWorkload& make);

/// Prints the metrics of the run's final/, or of load_path, as JSON.
void run_evaluation(Config config, Process& process, const MakeWorkload& make);

}  // namespace lockstep
