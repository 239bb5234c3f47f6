#include "worker/data/labels.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

/// Labels that differ only in case, surrounding spaces or the spelling of a number are one class.
std::string identity_of(const std::string& label) {
  const auto whole = parse_integer(trim(label));
  return whole ? std::to_string(*whole) : lowercase(trim(label));
}

bool is_number(const std::string& label) { return parse_number(label).has_value(); }

bool is_fractional(const LabelledRow& row) { return is_number(row.label) && !parse_integer(row.label); }

/// Where nobody named the classes, `transformers` saves LABEL_0, LABEL_1, ..., and Lockstep 0, 1, ...
bool has_names(const LabelScheme& scheme) {
  for (std::size_t id = 0; id < scheme.classes.size(); ++id) {
    const std::string& name = scheme.classes[id];
    if (name != std::to_string(id) && name != fmt::format("LABEL_{}", id)) return true;
  }
  return false;
}

std::string list_classes(const std::vector<std::string>& classes) {
  constexpr std::size_t most = 12;
  if (classes.size() <= most) return join(classes);
  return fmt::format("{}, and {} more", join(std::span(classes).first(most)), classes.size() - most);
}

/// A word among numbers is a missing value or a repeated header far more often than a class.
void refuse_words_among_numbers(const LabelledRows& train) {
  const auto numbers = std::ranges::count_if(train.rows, is_number, &LabelledRow::label);
  const auto word = std::ranges::find_if_not(train.rows, is_number, &LabelledRow::label);
  if (word == train.rows.end() || 2 * numbers <= std::ssize(train.rows)) return;
  throw InputError(
      "{}:{}: the label '{}' is not a number, as most labels are; if it is a class, list all in "
      "model.labels",
      train.path.string(), word->line, word->label);
}

LabelScheme classes_found(const LabelledRows& train) {
  std::map<std::string, std::string> spellings;
  std::set<std::string> merged;
  for (const LabelledRow& row : train.rows) {
    const std::string identity = identity_of(row.label);
    const bool numeric = is_number(row.label);
    const std::string& name = spellings.emplace(identity, numeric ? identity : row.label).first->second;
    if (!numeric && name != row.label && merged.insert(row.label).second) {
      log::warning("{}:{}: the label '{}' counts as '{}'", train.path.string(), row.line, row.label, name);
    }
  }
  LabelScheme scheme{.classes = {}, .source = "found in " + train.path.string(), .is_sorted_here = true};
  for (const auto& [identity, name] : spellings) scheme.classes.push_back(name);
  if (std::ranges::all_of(scheme.classes, is_number)) std::ranges::sort(scheme.classes, {}, parse_number);
  if (scheme.classes.size() < 2) {
    throw InputError("{}: every row has the label '{}' in column '{}', so there is nothing to learn",
                     train.path.string(), scheme.classes[0], train.label_column);
  }
  return scheme;
}

}  // namespace

std::vector<float> LabelScheme::targets(const LabelledRows& table) const {
  std::map<std::string, std::size_t> ids;
  // Integers stand for ids unless classes are themselves called by numbers.
  if (!is_sorted_here && std::ranges::none_of(classes, is_number)) {
    for (std::size_t id = 0; id < classes.size(); ++id) ids[std::to_string(id)] = id;
  }
  for (std::size_t id = 0; id < classes.size(); ++id) ids[identity_of(classes[id])] = id;

  std::vector<float> result;
  result.reserve(table.rows.size());
  for (const LabelledRow& row : table.rows) {
    if (is_regression()) {
      const auto value = parse_number(row.label);
      if (!value || std::abs(*value) > std::numeric_limits<float>::max()) {
        throw InputError("{}:{}: the label '{}' is not a number, which regression needs", table.path.string(),
                         row.line, row.label);
      }
      result.push_back(static_cast<float>(*value));
      continue;
    }
    const auto found = ids.find(identity_of(row.label));
    if (found == ids.end()) {
      throw InputError("{}:{}: the label '{}' is {} the {} classes {}: {}; model.labels sets the classes",
                       table.path.string(), row.line, row.label,
                       is_number(row.label) ? "out of range for" : "not among", classes.size(), source,
                       list_classes(classes));
    }
    result.push_back(static_cast<float>(found->second));
  }
  return result;
}

bool LabelScheme::continues(const LabelScheme& other) const {
  if (outputs() != other.outputs()) return false;
  return !has_names(other) || std::ranges::equal(classes, other.classes, {}, identity_of, identity_of);
}

LabelScheme choose_labels(const ModelConfig& model, const std::optional<LabelScheme>& head,
                          const LabelledRows& train) {
  if (!model.labels.empty()) return {model.labels, "of model.labels"};
  if (model.problem_type == "regression" || model.num_labels == 1) return {};

  const bool undecided = model.problem_type == "auto" && !model.num_labels;
  const bool all_numbers = std::ranges::all_of(train.rows, is_number, &LabelledRow::label);
  const auto fractional = std::ranges::find_if(train.rows, is_fractional);
  if (undecided && all_numbers && fractional != train.rows.end()) {
    log::info("{}:{}: the label {} is fractional, so this is regression", train.path.string(),
              fractional->line, fractional->label);
    return {};
  }
  if (undecided && all_numbers && head && head->is_regression()) {
    log::info(
        "The loaded model was trained for regression, so this is regression; model.problem_type changes "
        "that");
    return {};
  }
  if (head && has_names(*head) && model.num_labels.value_or(head->outputs()) == head->outputs()) return *head;

  refuse_words_among_numbers(train);
  if (model.num_labels && all_numbers) {
    LabelScheme scheme{.classes = {}, .source = "of model.num_labels"};
    for (std::int64_t id = 0; id < *model.num_labels; ++id) scheme.classes.push_back(std::to_string(id));
    return scheme;
  }
  LabelScheme scheme = classes_found(train);
  if (model.num_labels && *model.num_labels != scheme.outputs()) {
    throw InputError("model.num_labels is {}, but {} has {} classes: {}", *model.num_labels,
                     train.path.string(), scheme.outputs(), list_classes(scheme.classes));
  }
  if (scheme.classes.front() != "0" || scheme.classes.back() != std::to_string(scheme.outputs() - 1)) {
    log::info("Numbering the classes from 0 in sorted order: {}", list_classes(scheme.classes));
  }
  return scheme;
}

}  // namespace lockstep
