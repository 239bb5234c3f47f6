#pragma once

#include "worker/engine/training_run.hpp"

// The parts of one optimizer step, in their order. A lost peer leaves the weights as they are at
// TrainingRun::progress, unless it is one of this rank's own replica.
namespace lockstep {

/// What one rank knows after a step's passes.
struct Sums {
  at::Tensor terms;  ///< its part of the loss, and then of the objective's terms: fp64, on the device
  /// Set if it ran out of memory, to the result of halve_micro_batches().
  std::optional<std::int64_t> smaller_tokens;
  WorkTimer timer;
  std::int64_t tokens = 0;
  double seconds_waited = 0;  ///< of the timer's, for other ranks
};

/// What all ranks know after that. Every joint decision comes from it.
struct Status {
  std::vector<double> terms;           ///< the loss, and then the objective's
  std::vector<double> gradient_norms;  ///< by set, and still multiplied by the loss scale
  Requests requests;
  double out_of_memory = 0;   ///< ranks
  double stuck = 0;           ///< of those, with no smaller micro-batch to try
  double smaller_tokens = 0;  ///< summed over them
};

void begin_step(TrainingRun& run);

/// Forward and backward over this rank's micro-batches. It leaves the global batch's gradients in the store.
Sums run_passes(TrainingRun& run);

/// One all-reduce and one read from the device. It adds this rank's requests to those `carried` over.
Status agree(TrainingRun& run, const Sums& sums, Requests carried = {});

/// Prepares another try at a step in which a rank ran out of memory, or throws OutOfMemory.
void shrink_micro_batches(TrainingRun& run, const Status& status);

/// Fails on all ranks if the loss or a gradient is not finite, unless a smaller loss scale may mend that.
void require_finite(const TrainingRun& run, const Status& status);

/// Clips the gradients and updates the weights, or skips a step that overflowed fp16.
void update_weights(TrainingRun& run, const Status& status);

/// Logs the step, and makes it the run's progress.
void end_step(TrainingRun& run, const Status& status);

}  // namespace lockstep
