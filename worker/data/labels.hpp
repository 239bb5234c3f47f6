#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/config/config.hpp"
#include "worker/data/label_stats.hpp"

namespace lockstep {

/// How many labels a row has.
enum class LabelKind {
  none,         ///< the task learns from the texts alone
  one,          ///< a class, or for regression a value
  probability,  ///< from 0 to 1, for one logit, as a reranker has
  set,          ///< any number of the classes: multi-label
  per_word,     ///< a class for each of its words, in their order
};

/// What a classifier's outputs mean.
struct LabelScheme {
  std::vector<std::string> classes;  ///< by id; empty for regression
  std::string source;                ///< where the classes come from, for error messages
  bool is_sorted_here = false;       ///< nobody chose this order, so an integer label cannot stand for an id
  LabelKind kind = LabelKind::one;
  bool is_pretrained = false;  ///< the classes are those of the model that a new run starts from

  static LabelScheme none() { return {.classes = {}, .source = {}, .kind = LabelKind::none}; }

  bool is_none() const { return kind == LabelKind::none; }
  /// Whether a label is a value, and not a class. A probability is one too.
  bool is_regression() const { return classes.empty() && !is_none(); }
  bool is_multi_label() const { return kind == LabelKind::set; }
  bool has_lists() const { return kind == LabelKind::set || kind == LabelKind::per_word; }
  std::int64_t outputs() const { return is_regression() ? 1 : std::ssize(classes); }

  /// Each output's place among those of a head that was trained under `other`. Empty if it has other classes.
  /// Classes without names count as these, if there are as many.
  std::vector<std::int64_t> order_in(const LabelScheme& other) const;
  /// The same, but the names must agree even if they are only numbers.
  std::vector<std::int64_t> order_by_name_in(const LabelScheme& other) const;
};

/// The labels of the training data.
struct LabelEvidence {
  const LabelStats& label_stats;
  std::string origin;                      ///< the files, for messages
  std::string column;                      ///< likewise
  std::vector<std::string> class_names{};  ///< the data set's own, if it has any
  bool skips_bad_rows = false;
};

/// In order of authority: model.labels, the names of the loaded model's `head`, the data set's class names,
/// model.num_labels, and the values found.
LabelScheme choose_labels(const ModelConfig& model, const std::optional<LabelScheme>& head,
                          const LabelEvidence& train);

/// Like choose_labels(), for rows with a class for each word.
LabelScheme choose_word_labels(const ModelConfig& model, const std::optional<LabelScheme>& head,
                               const LabelEvidence& train);

/// Whether someone has named the classes, and not only numbered them.
bool has_names(const LabelScheme& scheme);

/// The first dozen, for a message.
std::string abridged_list(const std::vector<std::string>& classes);

}  // namespace lockstep
