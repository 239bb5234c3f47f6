#pragma once

#include "lockstep/metrics.hpp"
#include "lockstep/passes.hpp"

namespace lockstep {

/// What a task computes. It knows nothing of ranks, or of how a global batch is split.
class Objective {
 public:
  virtual ~Objective() = default;

  /// The forward pass, and each sample's loss: [samples].
  virtual at::Tensor losses(const Batch& batch) = 0;

  /// What evaluation keeps of each sample: [samples, n], with the loss in column 0.
  virtual at::Tensor outcomes(const Batch& batch) { return losses(batch).unsqueeze(1); }

  /// Metrics beside the loss, such as `accuracy`, from the outcomes of a whole data set: [rows, n], fp64, on
  /// the CPU. Before training it is called with one row of zeros, for the names.
  virtual Metrics score(const at::Tensor& /*outcomes*/) { return {}; }

  // The rest is for a loss that is no plain sum over samples.

  /// A step's passes. By default, the sum of losses() over the global batch, divided by its weight. It is
  /// called again if a rank runs out of memory.
  virtual void run(Passes& passes);
  /// The metrics that run() adds to beside `train/loss`, by their full names.
  virtual std::vector<std::string> terms() const { return {}; }
  /// Fills in column 0 of a whole data set's outcomes, before score(), if that depends on the other rows.
  virtual void settle(const at::Tensor& /*outcomes*/) {}
};

}  // namespace lockstep
