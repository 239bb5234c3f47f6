#pragma once

#include "worker/tasks/contrastive/objective.hpp"

namespace lockstep {

/// An evaluation set, whose rows are its distinct texts in the order in which they first appear. Each query
/// searches all distinct documents, or for graded pairs the similarities are compared with the grades.
class RetrievalSet final : public Dataset, public JointlyScored {
 public:
  RetrievalSet(PairRows pairs, std::shared_ptr<const Contrastive> objective);

  std::int64_t size() const override { return std::ssize(inputs_); }
  Batch batch(const Draw& draw) const override;
  std::int64_t length(std::int64_t row) const override;
  std::string fingerprint() const override { return pairs_.store().fingerprint(); }

  std::int64_t samples() const override { return pairs_.store().rows(); }
  std::int64_t rows_for(std::int64_t samples) const override;
  Result score(const at::Tensor& outcomes, std::int64_t samples) const override;

 private:
  struct Input {
    std::int64_t sample;
    std::size_t text;
    TextTokens ids;
  };

  PairRows pairs_;
  std::shared_ptr<const Contrastive> objective_;
  std::vector<Input> inputs_;
  std::array<std::vector<std::int64_t>, 3> rows_of_;  ///< the queries, the positives and the negatives
};

}  // namespace lockstep
