#pragma once

#include <functional>

#include "worker/data/batch_source.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {

/// What a task computes. It owns a step's forward and backward passes, and knows nothing of ranks.
class Objective {
 public:
  /// Adds the gradients of `loss`. `last` marks the step's final call.
  using Backward = std::function<void(const at::Tensor& loss, bool last)>;

  virtual ~Objective() = default;

  /// Runs this rank's micro-batches, and returns their part of the global batch's loss: a scalar whose sum
  /// over ranks is that loss. Undefined if the rank has no micro-batch.
  virtual at::Tensor run(const Step& step, const Backward& backward) const = 0;

  /// What evaluation keeps of each sample: [samples, outcome_size()].
  virtual at::Tensor outcomes(const MicroBatch& batch) const = 0;
  virtual std::int64_t outcome_size() const = 0;

  /// The metrics of a whole data set, from its outcomes: [rows, outcome_size()], fp64, on the host.
  virtual Metrics score(const at::Tensor& outcomes) const = 0;
};

}  // namespace lockstep
