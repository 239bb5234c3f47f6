#pragma once

#include "worker/checkpoint/run_state.hpp"
#include "worker/engine/process_setup.hpp"

// What `precision: auto` stands for. Both functions leave any other precision as it is, and then have the
// device prove its kernels in that precision.
namespace lockstep {

/// A collective. A run keeps the precision in `stored`, the record of its checkpoint. A fresh run, whose
/// record is empty, takes bf16 if every rank's device has it.
void settle_training_precision(Config& config, Process& process, const RunState& stored);

/// For `eval` and `predict`. A CPU takes fp32. A GPU takes the precision of the model's training, so that the
/// scores are the run's own, and bf16 for a model that has no such record. fp32 stands in for what it lacks.
void settle_inference_precision(Config& config, Device& device, const std::optional<RunState>& trained);

}  // namespace lockstep
