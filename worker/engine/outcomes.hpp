#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <ATen/core/Tensor.h>

#include "lockstep/callback.hpp"
#include "lockstep/dataset.hpp"

namespace lockstep {

/// Names the columns of an Objective's outcomes, [rows, width]. The first is always `loss`.
class OutcomeLayout {
 public:
  struct Outcome {
    std::string name;
    std::int64_t width = 1;
    /// If it holds a class id, the classes. A `target` with classes and a `prediction` give a confusion
    /// matrix.
    std::vector<std::string> classes{};
  };

  /// The outcomes after the loss.
  explicit OutcomeLayout(std::vector<Outcome> others = {});

  /// Lays values, each [rows] or [rows, its width], side by side in fp64. An outcome that is left out is 0.
  at::Tensor join(const std::vector<NamedTensor>& values) const;
  /// A view of one outcome: [rows, its width].
  at::Tensor columns(const at::Tensor& outcomes, std::string_view name) const;
  /// A view of an outcome of width 1: [rows].
  at::Tensor column(const at::Tensor& outcomes, std::string_view name) const {
    return columns(outcomes, name).squeeze(1);
  }

  std::int64_t width() const;
  /// Those of `target`; empty if there are none.
  std::vector<std::string> target_classes() const;

 private:
  std::vector<Outcome> outcomes_;
};

/// A second base of a Dataset whose samples are scored against each other, as queries and documents are. Its
/// rows are not its samples but what those are made of, and it takes the place of Objective::score().
class JointlyScored {
 public:
  struct Result {
    at::Tensor losses;  ///< [samples]
    Metrics metrics;
  };

  virtual ~JointlyScored() = default;

  virtual std::int64_t samples() const = 0;
  /// How many of the first rows the first `samples` are made of.
  virtual std::int64_t rows_for(std::int64_t samples) const = 0;
  /// Scores those samples, from the outcomes of those rows.
  virtual Result score(const at::Tensor& outcomes, std::int64_t samples) const = 0;
};

/// What evaluation counts of a data set.
std::int64_t count_samples(const Dataset& data);

}  // namespace lockstep
