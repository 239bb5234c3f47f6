#pragma once

#include "worker/data/masking.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/models/language_model.hpp"
#include "worker/tasks/task.hpp"

// What the tasks that predict tokens share.
namespace lockstep {

/// What a causal model reads of a row, and the tokens that it is to predict.
std::pair<Encoding, Targets> next_token_targets(std::span<const std::int32_t> ids,
                                                std::span<const std::uint8_t> loss_mask);

/// A batch for LanguageModelling. `prepare(i)` gives the input and the targets of the draw's sample i.
Batch make_language_batch(const Draw& draw,
                          const std::function<std::pair<Encoding, Targets>(std::size_t)>& prepare);

/// The cross-entropy of masked or of next tokens, summed for each sample.
class LanguageModelling final : public Objective {
 public:
  LanguageModelling(std::shared_ptr<const LanguageModel> model, const Device& device)
      : model_(std::move(model)), execution_(device.execution()), device_(device) {}

  at::Tensor losses(const Batch& batch) override { return losses_in(at::kFloat, batch); }
  /// Each sample's loss, summed in `type`.
  at::Tensor losses_in(at::ScalarType type, const Batch& batch) const;
  at::Tensor outcomes(const Batch& batch) override;
  /// `perplexity`, and for an encoder `masked_accuracy`.
  Metrics score(const at::Tensor& outcomes) override;

  const OutcomeLayout& layout() const { return layout_; }

 private:
  std::shared_ptr<const LanguageModel> model_;
  Execution execution_;
  at::Device device_;
  OutcomeLayout layout_{std::vector<OutcomeLayout::Outcome>{{"hits"}, {"targets"}}};
};

/// A LanguageModel with that objective. `make_dataset` makes Datasets whose weights count their targets. One
/// to be scored that has none is refused, with `advice` on how to get some.
TaskParts build_language_model(
    const TaskContext& context,
    std::function<std::shared_ptr<const Dataset>(const TokenStore&, bool trains)> make_dataset,
    std::string advice);

}  // namespace lockstep
