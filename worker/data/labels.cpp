#include "worker/data/labels.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

bool is_number(const std::string& label) { return parse_number(label).has_value(); }

LabelScheme numbered(std::int64_t count, std::string source) {
  LabelScheme scheme{.classes = {}, .source = std::move(source)};
  for (std::int64_t id = 0; id < count; ++id) scheme.classes.push_back(std::to_string(id));
  return scheme;
}

bool has_class(const std::vector<std::string>& classes, const std::string& label) {
  return std::ranges::count(classes, identity_of(label), identity_of) > 0;
}

/// A word among numbers is a missing value or a repeated header far more often than a class.
bool has_stray_words(const LabelStats& label_stats) {
  return label_stats.numbers < label_stats.rows && 2 * label_stats.numbers > label_stats.rows;
}

bool is_multi_label(const ModelConfig& model, const std::optional<LabelScheme>& head,
                    const LabelStats& label_stats) {
  if (model.problem_type != ProblemType::automatic)
    return model.problem_type == ProblemType::multi_label_classification;
  const Sighting& list = label_stats.list;
  if (list.place.empty()) return false;
  if (!list.label.starts_with('[')) return true;  // label_separator asked for it
  if (has_class(model.labels, list.label) || (head && has_class(head->classes, list.label))) return false;
  log::info("{}: the label {} is a list, so a row may have several classes; model.problem_type changes that",
            list.place, list.label);
  return true;
}

bool is_regression(const ModelConfig& model, const std::optional<LabelScheme>& head,
                   const LabelEvidence& train) {
  if (model.problem_type == ProblemType::regression || model.num_labels == 1) return true;
  const LabelStats& label_stats = train.label_stats;
  const bool all_numbers =
      label_stats.numbers == label_stats.rows || (train.skips_bad_rows && has_stray_words(label_stats));
  if (model.problem_type != ProblemType::automatic || model.num_labels || !all_numbers) return false;
  if (!label_stats.fraction.label.empty()) {
    log::info("{}: the label {} is fractional, so this is regression", label_stats.fraction.place,
              label_stats.fraction.label);
    return true;
  }
  if (!head || !head->is_regression()) return false;
  log::info(
      "The loaded model was trained for regression, so this is regression; model.problem_type changes that");
  return true;
}

/// The spellings that may be classes.
std::vector<Sighting> candidates(const LabelEvidence& train, bool multi_label) {
  const LabelStats& label_stats = train.label_stats;
  std::vector<Sighting> found = label_stats.singles;
  std::ranges::copy(multi_label ? label_stats.items : label_stats.lists, std::back_inserter(found));
  if (multi_label) {
    for (const Sighting& item : found) {
      if (!is_number(item.label) || parse_integer(item.label)) continue;
      throw InputError(
          "{}: the label {} is fractional, but a list of labels holds classes, or 0 or 1 for each",
          train.origin, item.label);
    }
  } else if (has_stray_words(label_stats)) {
    if (!train.skips_bad_rows) {
      throw InputError(
          "{}: the label '{}' is not a number, as most labels are; if it is a class, list all in "
          "model.labels",
          label_stats.word.place, label_stats.word.label);
    }
    std::erase_if(found, [](const Sighting& sighting) { return !is_number(sighting.label); });
  }
  return found;
}

LabelScheme classes_found(const LabelEvidence& train, const std::vector<Sighting>& found) {
  std::map<std::string, std::string> spellings;
  for (const auto& [label, place] : found) {
    const std::string identity = identity_of(label);
    const bool numeric = is_number(label) && identity != lowercase(label);
    const std::string& name = spellings.emplace(identity, numeric ? identity : label).first->second;
    if (!is_number(label) && name != label)
      log::warning("{}: the label '{}' counts as '{}'", place, label, name);
  }
  LabelScheme scheme{.classes = {}, .source = "found in " + train.origin, .is_sorted_here = true};
  for (const auto& [identity, name] : spellings) scheme.classes.push_back(name);
  if (std::ranges::all_of(scheme.classes, is_number))
    std::ranges::stable_sort(scheme.classes, {}, parse_number);
  if (scheme.classes.size() < 2) {
    throw InputError("{}: every row has the label '{}' in column '{}', so there is nothing to learn",
                     train.origin, join(scheme.classes), train.column);
  }
  return scheme;
}

/// A label such as `a|b` beside the label `a` is more often two classes than a third.
void refuse_joined_labels(const std::vector<Sighting>& found, const std::string& origin) {
  std::set<std::string_view> labels;
  for (const Sighting& it : found) labels.insert(it.label);
  for (const auto& [label, place] : found) {
    const std::size_t at = label.find_first_of("|;,");
    if (at == std::string::npos) continue;
    const std::vector<std::string> parts = split(label, label[at]);
    const bool may_be_number = label[at] == ',' && parts.size() == 2 && is_number(join(parts, "."));
    if (!may_be_number &&
        std::ranges::none_of(parts, [&](const std::string& part) { return labels.contains(trim(part)); }))
      continue;
    throw InputError(
        "{}: the label '{}' may be several classes, for label_separator: '{}', or one, for "
        "model.problem_type: single_label_classification{}",
        place.empty() ? origin : place, label, label[at],
        may_be_number ? "; if it is a number, write it with a decimal point" : "");
  }
}

/// Labels that hardly repeat are amounts, or from a wrong column.
void refuse_unique_labels(const LabelScheme& scheme, const LabelEvidence& train) {
  constexpr std::int64_t least_classes = 20;
  const std::int64_t rows = train.label_stats.rows;
  if (!scheme.is_sorted_here || scheme.outputs() < least_classes || 2 * scheme.outputs() <= rows) return;
  throw InputError(
      "{}: column '{}' has {} different labels in {} rows; check label_column, or set model.problem_type to "
      "regression for amounts, or to single_label_classification for classes",
      train.origin, train.column, scheme.outputs(), rows);
}

LabelScheme classes_of_data(const ModelConfig& model, const LabelEvidence& train, bool multi_label) {
  const LabelStats& label_stats = train.label_stats;
  if (!train.class_names.empty()) return {train.class_names, "of " + train.origin};
  if (multi_label && label_stats.flags > 0) return numbered(label_stats.flags, "of " + train.origin);
  const std::vector<Sighting> found = candidates(train, multi_label);
  if (model.num_labels && std::ranges::all_of(found, is_number, &Sighting::label))
    return numbered(*model.num_labels, "of model.num_labels");
  if (!label_stats.has_all_singles || (!multi_label && !label_stats.has_all_lists)) {
    throw InputError(
        "{}: column '{}' has too many different labels for classes; check label_column, or set "
        "model.problem_type",
        train.origin, train.column);
  }
  if (!multi_label && model.problem_type == ProblemType::automatic) refuse_joined_labels(found, train.origin);
  LabelScheme scheme = classes_found(train, found);
  const bool are_ids =
      scheme.classes.front() == "0" && scheme.classes.back() == std::to_string(scheme.outputs() - 1);
  if (!are_ids && model.num_labels.value_or(scheme.outputs()) == scheme.outputs())
    log::info("Numbering the classes from 0 in sorted order: {}", abridged_list(scheme.classes));
  return scheme;
}

LabelScheme choose_classes(const ModelConfig& model, const std::optional<LabelScheme>& head,
                           const LabelEvidence& train, bool multi_label) {
  if (!model.labels.empty()) return {model.labels, "of model.labels"};
  if (head && has_names(*head) && model.num_labels.value_or(head->outputs()) == head->outputs()) {
    const auto is_known = [&](const std::string& name) { return has_class(head->classes, name); };
    if (!train.class_names.empty() && std::ranges::none_of(train.class_names, is_known)) {
      throw InputError(
          "{} calls its classes {}, but those {} are {}; set model.labels to the model's names in the data's "
          "order to keep its head, or to the data's for a new one",
          train.origin, abridged_list(train.class_names), head->source, abridged_list(head->classes));
    }
    return *head;
  }
  LabelScheme scheme = classes_of_data(model, train, multi_label);
  if (!head && !multi_label && model.problem_type == ProblemType::automatic)
    refuse_unique_labels(scheme, train);
  if (model.num_labels && *model.num_labels != scheme.outputs()) {
    throw InputError("model.num_labels is {}, but {} has {} classes: {}", *model.num_labels, train.origin,
                     scheme.outputs(), abridged_list(scheme.classes));
  }
  return scheme;
}

}  // namespace

std::string abridged_list(const std::vector<std::string>& classes) {
  constexpr std::size_t most = 12;
  if (classes.size() <= most) return join(classes);
  return fmt::format("{}, and {} more", join(std::span(classes).first(most)), classes.size() - most);
}

// Where nobody named the classes, `transformers` saves LABEL_0, LABEL_1, ..., and Lockstep 0, 1, ...
bool has_names(const LabelScheme& scheme) {
  for (std::size_t id = 0; id < scheme.classes.size(); ++id) {
    const std::string& name = scheme.classes[id];
    if (name != std::to_string(id) && name != fmt::format("LABEL_{}", id)) return true;
  }
  return false;
}

std::vector<std::int64_t> LabelScheme::order_in(const LabelScheme& other) const {
  return order_by_name_in(outputs() == other.outputs() && !has_names(other) ? *this : other);
}

std::vector<std::int64_t> LabelScheme::order_by_name_in(const LabelScheme& other) const {
  if (outputs() != other.outputs()) return {};
  std::vector<std::int64_t> order(outputs());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::equal(classes, other.classes, {}, identity_of, identity_of)) return order;
  std::map<std::string, std::int64_t> places;
  for (const std::int64_t id : order) places.emplace(identity_of(other.classes[id]), id);
  for (std::int64_t& id : order) {
    const auto place = places.extract(identity_of(classes[id]));
    if (!place) return {};
    id = place.mapped();
  }
  return order;
}

LabelScheme choose_labels(const ModelConfig& model, const std::optional<LabelScheme>& head,
                          const LabelEvidence& train) {
  const bool multi_label = is_multi_label(model, head, train.label_stats);
  if (!multi_label && model.labels.empty() && is_regression(model, head, train)) return {};
  LabelScheme scheme = choose_classes(model, head, train, multi_label);
  if (scheme.outputs() < 2) {
    throw InputError("there is only the class '{}' {}, so there is nothing to learn", scheme.classes[0],
                     scheme.source);
  }
  scheme.kind = multi_label ? LabelKind::set : LabelKind::one;
  return scheme;
}

LabelScheme choose_word_labels(const ModelConfig& model, const std::optional<LabelScheme>& head,
                               const LabelEvidence& train) {
  LabelStats of_words = train.label_stats;
  of_words.flags = 0;  // a list of 0 and 1 has classes here too
  LabelScheme scheme = choose_classes(
      model, head, {of_words, train.origin, train.column, train.class_names, train.skips_bad_rows},
      /*multi_label=*/true);
  if (scheme.classes.size() < 2)
    throw InputError("there is only the class '{}' {}, so there is nothing to learn", join(scheme.classes),
                     scheme.source);
  scheme.kind = LabelKind::per_word;
  return scheme;
}

}  // namespace lockstep
