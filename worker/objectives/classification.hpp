#pragma once

#include "worker/models/classifier.hpp"
#include "worker/objectives/objective.hpp"

namespace lockstep {

/// Cross-entropy over `outputs` classes, or squared error for a single output.
class Classification final : public Objective {
 public:
  Classification(const Classifier& model, std::int64_t outputs, const Execution& execution)
      : model_(model), outputs_(outputs), execution_(execution) {}

  at::Tensor run(const Step& step, const Backward& backward) const override;
  /// The loss, the prediction and the target.
  at::Tensor outcomes(const MicroBatch& batch) const override;
  std::int64_t outcome_size() const override { return 3; }
  Metrics score(const at::Tensor& outcomes) const override;

 private:
  /// [samples].
  at::Tensor losses(const at::Tensor& logits, const at::Tensor& targets) const;

  const Classifier& model_;
  std::int64_t outputs_;
  Execution execution_;
};

}  // namespace lockstep
