#pragma once

#include "lockstep/objective.hpp"
#include "worker/data/labels.hpp"
#include "worker/engine/outcomes.hpp"
#include "worker/models/classifier.hpp"

namespace lockstep {

/// Cross-entropy over the classes, squared error for regression, and for multi-label the mean over the
/// classes of binary cross-entropy. A batch has PackedTokens as its `extra`, and one tensor of float
/// targets: [samples] of class ids or values, or for multi-label [samples, classes] of 0 or 1. For scores
/// `by_query`, an evaluation's batch also has a number for each sample's query.
class Classification final : public Objective {
 public:
  Classification(std::shared_ptr<const Classifier> model, LabelScheme labels, const Execution& execution,
                 double label_smoothing, std::vector<double> class_weights, bool by_query);

  at::Tensor losses(const Batch& batch) override;
  at::Tensor outcomes(const Batch& batch) override;
  Metrics score(const at::Tensor& outcomes) override;

  /// `prediction` and `target`: one of each, or for multi-label one per class.
  const OutcomeLayout& layout() const { return layout_; }

 private:
  at::Tensor logits_of(const Batch& batch) const;
  at::Tensor losses(const at::Tensor& logits, const at::Tensor& targets);

  std::shared_ptr<const Classifier> model_;
  LabelScheme labels_;
  OutcomeLayout layout_;
  Execution execution_;
  double smoothing_;
  bool by_query_;
  std::vector<double> class_weights_;
  std::optional<at::Tensor> device_weights_;
};

}  // namespace lockstep
