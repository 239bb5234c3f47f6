#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/config/config.hpp"
#include "worker/table/labelled_rows.hpp"

namespace lockstep {

/// What a classifier's outputs mean.
struct LabelScheme {
  std::vector<std::string> classes;  ///< by id; empty for regression
  std::string source;                ///< where the classes come from, for error messages
  bool is_sorted_here = false;       ///< nobody chose this order, so an integer label cannot stand for an id

  bool is_regression() const { return classes.empty(); }
  std::int64_t outputs() const { return is_regression() ? 1 : std::ssize(classes); }

  /// Each row's class id or value. A label that fits no class is an error that names its line.
  std::vector<float> targets(const LabelledRows& table) const;

  /// Whether a head that was trained under `other` computes these outputs.
  bool continues(const LabelScheme& other) const;
};

/// In order of authority: model.labels, the names of the loaded model's `head`, model.num_labels, and the
/// values in `train`.
LabelScheme choose_labels(const ModelConfig& model, const std::optional<LabelScheme>& head,
                          const LabelledRows& train);

}  // namespace lockstep
