#pragma once

#include <map>

#include "worker/engine/workload.hpp"

namespace lockstep::dpo {

/// The log-probabilities that the model which a run started from gives to each answer. They are computed
/// before step 1 and saved with the run, so that model need not stay in memory.
class References {
 public:
  static constexpr const char* file = "dpo_reference.json";

  /// Takes those that a run has saved among the model's `files`.
  explicit References(const FileSet& files);

  /// Notes a set of rows that needs them. If the model has been trained since its reference scored any, one
  /// that it has not scored is refused.
  void require(const std::shared_ptr<const Dataset>& data, const std::string& origin);
  /// Has the model score the sets that are missing, and returns the file. `log_probabilities` picks [rows, 2]
  /// from their outcomes.
  FileSet complete(const ScoreRows& score,
                   const std::function<at::Tensor(const at::Tensor&)>& log_probabilities);

  /// For each row, that of the chosen and of the rejected answer. Empty until they are known.
  std::span<const double> of(const Dataset& data) const;

 private:
  std::map<std::string, std::vector<double>> by_fingerprint_;
  std::vector<std::weak_ptr<const Dataset>> missing_;
  bool is_trained_;
};

}  // namespace lockstep::dpo
