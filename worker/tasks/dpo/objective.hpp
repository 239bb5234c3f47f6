#pragma once

#include "worker/tasks/dpo/references.hpp"
#include "worker/tasks/language_modelling.hpp"

// Direct preference optimisation (Rafailov et al., 2023), as TRL computes it.
namespace lockstep::dpo {

/// A batch is a language model's, of each row's two halves and without dropout. Its tensors are [rows, 2], in
/// fp64: the reference's log-probabilities, and the answers' numbers of tokens.
class PreferenceDataset final : public StoredDataset {
 public:
  PreferenceDataset(TokenStore store, std::shared_ptr<const References> references)
      : StoredDataset(std::move(store)), references_(std::move(references)) {}

  Batch batch(const Draw& draw) const override;
  /// A row whose prompt leaves no room for an answer does not count.
  double weight(std::int64_t row) const override { return store().supervised(row) > 0 ? 1 : 0; }

 private:
  std::shared_ptr<const References> references_;
};

class Preference final : public Objective {
 public:
  Preference(std::shared_ptr<const LanguageModel> model, const Device& device, const DpoConfig& config)
      : language_(std::move(model), device), config_(config) {}

  at::Tensor losses(const Batch& batch) override { return layout_.column(outcomes(batch), "loss"); }
  at::Tensor outcomes(const Batch& batch) override;
  Metrics score(const at::Tensor& outcomes) override;
  void run(Passes& passes) override;
  std::vector<std::string> terms() const override;

  const OutcomeLayout& layout() const { return layout_; }
  /// [rows, 2], from outcomes.
  at::Tensor log_probabilities(const at::Tensor& outcomes) const {
    return layout_.columns(outcomes, "logps");
  }

 private:
  LanguageModelling language_;
  DpoConfig config_;
  OutcomeLayout layout_{
      std::vector<OutcomeLayout::Outcome>{{"rewards", 2}, {"margin"}, {"win"}, {"logps", 2}, {"counts"}}};
};

}  // namespace lockstep::dpo
