#pragma once

#include "common/config/tasks.hpp"
#include "lockstep/objective.hpp"
#include "worker/engine/outcomes.hpp"
#include "worker/tasks/contrastive/contrast.hpp"
#include "worker/tasks/contrastive/dataset.hpp"

namespace lockstep {

struct ContrastOptions {
  double scale = usual_scale;  ///< unless the model has a temperature
  bool both_directions = false;
  Negatives negatives{};
  /// Set for views: the weight of the masked and next-segment losses. The contrastive one has the rest.
  std::optional<double> alpha{};
  /// The training rows, if equal texts and a query's other positives are to be no negatives. Without them
  /// each sample has two inputs.
  std::shared_ptr<const PairRows> pairs{};
};

/// Draws a query's embedding toward its positive's, and away from all other candidates'; or for graded pairs
/// puts their similarities in order. It takes ContrastiveBatches.
class Contrastive final : public Objective {
 public:
  Contrastive(std::shared_ptr<const Embedder> model, const Execution& execution, ContrastOptions options);

  /// A Failure, as no sample has a loss without the rest of its batch.
  at::Tensor losses(const Batch& batch) override;
  void run(Passes& passes) override;
  std::vector<std::string> terms() const override;
  /// Each input's vector, whose dot products are the similarities.
  at::Tensor outcomes(const Batch& batch) override;

  const OutcomeLayout& layout() const { return layout_; }
  bool has_both_directions() const { return options_.both_directions; }
  bool learns_scale() const { return model_->temperature().defined(); }
  /// Reads it back from the device.
  double current_scale() const;
  /// What run() holds for a global batch of these rows, beside a micro-batch's activations.
  std::int64_t global_batch_bytes(std::span<const std::int64_t> rows) const;
  /// Each sample's contrastive loss against the whole step, which this rank must have alone.
  at::Tensor sample_losses(const Step& step) const;

 private:
  double contrastive_weight() const { return 1 - options_.alpha.value_or(0); }
  /// Its embeddings are the vectors that the loss compares.
  EmbedderOutput forward(const Batch& batch, bool with_heads) const;
  at::Tensor temperature() const;
  /// What multiplies the similarities, on their device and without a gradient.
  at::Tensor scale_like(const at::Tensor& vectors) const;
  TextSlots slots_of(std::span<const std::int64_t> rows) const;
  /// `weight` is the batch's share of the step.
  LossPart add_contrast(Passes& passes, const TextSlots& texts, const at::Tensor& vectors,
                        std::span<const std::int64_t> samples, double weight, const at::Tensor& slopes) const;
  /// The micro-batch's part of the masked and next-segment losses, times alpha; 0 for pairs.
  at::Tensor pretraining_loss(Passes& passes, const Batch& batch, const EmbedderOutput& output) const;
  /// A scalar whose gradient is that of the contrastive loss, from the latter's `slopes` by the vectors.
  at::Tensor follow_slopes(const EmbedderOutput& output, const at::Tensor& slopes,
                           const LossPart& part) const;
  void run_within_micro_batches(Passes& passes) const;
  void run_over_global_batch(Passes& passes) const;

  std::shared_ptr<const Embedder> model_;
  OutcomeLayout layout_;
  Execution execution_;
  ContrastOptions options_;
  std::optional<KnownMatches> known_;
};

}  // namespace lockstep
