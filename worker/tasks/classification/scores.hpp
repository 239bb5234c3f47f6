#pragma once

#include <span>

#include "lockstep/metrics.hpp"

namespace lockstep {

/// Up to this many classes, both kinds of classifier also get `precision/CLASS` and `recall/CLASS`.
inline constexpr std::size_t most_classes_scored = 1000;

/// `accuracy`, `f1` (class 1's, for two classes), `f1_macro` and `matthews`, as scikit-learn defines them.
/// Predictions and targets are class ids.
Metrics classification_scores(std::span<const double> predictions, std::span<const double> targets,
                              std::span<const std::string> names);

/// `accuracy` (of whole rows), `f1_micro` and `f1_macro`, as scikit-learn defines them. Predictions and
/// targets are [classes, rows] of 0 or 1.
Metrics multi_label_scores(std::span<const double> predictions, std::span<const double> targets,
                           std::span<const std::string> names);

/// `pearson` and `spearman`. Both are NaN where either side is constant.
Metrics regression_scores(std::span<const double> predictions, std::span<const double> targets);

/// `accuracy` and `auc` (the area under the ROC curve) of logits, where a target from 0.5 on is a match. The
/// latter is NaN unless there are matches and others.
Metrics logit_scores(std::span<const double> logits, std::span<const double> targets);

/// `mrr` and `ndcg_at_10`, from each query's own rows. A tie counts against the row with the higher target.
Metrics reranking_scores(std::span<const double> logits, std::span<const double> targets,
                         std::span<const double> queries);

}  // namespace lockstep
