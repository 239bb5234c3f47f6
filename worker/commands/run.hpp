#pragma once

#include "worker/engine/plan.hpp"

namespace lockstep {

/// A collective: the store that the config asks for. Training that cannot fit the device is refused, before
/// any weight is downloaded.
std::unique_ptr<ParameterStore> make_training_store(const RunPlan& plan, const Process& process);

/// A collective: one without gradients.
std::unique_ptr<ParameterStore> make_scoring_store(const Config& config, const Workload& workload,
                                                   const Process& process, const ResumePoint& start,
                                                   const fs::path& final_model = {});

/// The one place that builds a run from a config. Trains it, and returns the exit status.
int run_training(const Config& config, const RunOptions& options, Process& process, const MakeWorkload& make);

/// Prints the metrics of the run's final/, or of load_path, as JSON.
void run_evaluation(Config config, Process& process, const MakeWorkload& make);

}  // namespace lockstep
