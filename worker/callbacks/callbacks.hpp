#pragma once

#include "worker/engine/training_run.hpp"

// The built-in callbacks. Beside the public Run, they may use the TrainingRun, which must outlive them.
namespace lockstep {

/// Those that the config asks for, and then the workload's own.
void add_callbacks(TrainingRun& run);
/// Only those that may change what is trained, for a replay.
void add_training_callbacks(TrainingRun& run);

/// Those that only add to rank 0's row of metrics: the rate, the speed, the memory and the time left.
void add_step_monitors(TrainingRun& run);
/// Gathers where each rank's time has gone, for the report.
std::shared_ptr<Callback> make_phase_times(TrainingRun& run);
std::shared_ptr<Callback> make_optimizer_monitor(TrainingRun& run);
std::shared_ptr<Callback> make_histograms(TrainingRun& run);
std::shared_ptr<Callback> make_profile(const TrainingRun& run);
/// `data` says which rows the metric is measured on. The count starts anew when a resume has others.
std::shared_ptr<Callback> make_early_stopping(const EarlyStoppingConfig& config, std::string data);
/// LISA (Pan et al., 2024): all transformer blocks but a few are frozen, and others are drawn now and then.
std::shared_ptr<Callback> make_lisa(TrainingRun& run);

}  // namespace lockstep
