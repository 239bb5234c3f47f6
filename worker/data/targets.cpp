#include "worker/data/targets.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"

namespace lockstep {
namespace {

using ClassIds = std::unordered_map<std::string, float>;

/// With two classes, booleans and 0 and 1 stand for each other.
void add_booleans(ClassIds& ids) {
  const auto alias = [&](const char* no, const char* yes, const char* other_no, const char* other_yes) {
    if (!ids.contains(no) || !ids.contains(yes)) return;
    ids.emplace(other_no, ids.at(no));
    ids.emplace(other_yes, ids.at(yes));
  };
  alias("0", "1", "false", "true");
  alias("false", "true", "0", "1");
}

bool takes_integers_as_ids(const LabelScheme& scheme) {
  const auto is_number = [](const std::string& name) { return parse_number(name).has_value(); };
  return !scheme.is_sorted_here && std::ranges::none_of(scheme.classes, is_number);
}

}  // namespace

// A resumed run has its classes from the checkpoint, in a chosen order, and should find the same key.
std::vector<std::string> describe_targets(const LabelScheme& scheme, const LabelStats& label_stats) {
  const auto could_be_id = [&](const Sighting& found) {
    return parse_integer(found.label) || (parse_flag(found.label) && !parse_flag(scheme.classes.front()));
  };
  const bool reads_ids =
      !scheme.is_regression() && takes_integers_as_ids(scheme) &&
      (!label_stats.has_all_singles || std::ranges::any_of(label_stats.singles, could_be_id) ||
       std::ranges::any_of(label_stats.items, could_be_id));
  std::vector<std::string> parts = scheme.classes;
  parts.push_back(
      fmt::format("{} classes, kind {}, ids {}", parts.size(), static_cast<int>(scheme.kind), reads_ids));
  return parts;
}

TargetReader::TargetReader(const LabelScheme& scheme, const LabelStats& label_stats,
                           const std::vector<std::string>& class_names)
    : scheme_(scheme), flags_(label_stats.flags) {
  for (std::size_t id = 0; id < scheme.classes.size(); ++id)
    ids_[identity_of(scheme.classes[id])] = static_cast<float>(id);
  // A saved model may tell classes apart that differ only in what identity_of() folds beyond ASCII case.
  for (std::size_t id = 0; id < scheme.classes.size(); ++id) {
    const std::string spelling = lowercase(trim(scheme.classes[id]));
    if (!parse_integer(spelling)) ids_[spelling] = static_cast<float>(id);
  }
  if (std::ranges::any_of(class_names, [&](const auto& name) { return ids_.contains(identity_of(name)); })) {
    class_names_ = class_names;
    return;
  }
  if (takes_integers_as_ids(scheme)) {
    for (std::size_t id = 0; id < scheme.classes.size(); ++id)
      ids_.emplace(std::to_string(id), static_cast<float>(id));
  }
  if (scheme.classes.size() == 2) add_booleans(ids_);
}

std::string TargetReader::read(const LabelView& label, std::vector<float>& targets) const {
  targets.clear();
  if (scheme_.kind == LabelKind::probability) {
    const auto flag = parse_flag(label.text);
    const double value = flag ? *flag : parse_number(label.text).value_or(-1);
    if (value < 0 || value > 1)
      return fmt::format(
          "the label '{}' is not from 0 to 1, which a model with one logit needs; model.problem_type changes "
          "that",
          label.text);
    targets.push_back(static_cast<float>(value));
    return {};
  }
  if (scheme_.is_regression()) {
    const auto value = parse_number(label.text);
    if (!value || std::abs(*value) > std::numeric_limits<float>::max())
      return fmt::format("the label '{}' is not a number, which regression needs", label.text);
    targets.push_back(static_cast<float>(*value));
    return {};
  }
  if (!scheme_.has_lists()) return add_class(label.text, targets);
  if (scheme_.is_multi_label() && flags_ > 0) return add_flags(label, targets);
  if (!label.items) return add_class(label.text, targets);

  for (const std::string_view item : *label.items) {
    if (std::string fault = add_class(item, targets); !fault.empty()) return fault;
  }
  if (scheme_.kind == LabelKind::per_word) return {};
  std::ranges::sort(targets);
  targets.erase(std::ranges::unique(targets).begin(), targets.end());
  const auto is_flag = [](std::string_view item) { return parse_flag(item).has_value(); };
  if (targets.size() < label.items->size() && std::ranges::all_of(*label.items, is_flag))
    return fmt::format("the label {} has a 0 or 1 for each class, but most rows list classes", label.text);
  return {};
}

std::string TargetReader::add_class(std::string_view label, std::vector<float>& targets) const {
  if (const auto id = class_names_.empty() ? std::nullopt : parse_integer(label)) {
    if (*id < 0 || *id >= std::ssize(class_names_)) {
      return fmt::format("the label '{}' is out of range for the data set's {} classes: {}", label,
                         class_names_.size(), abridged_list(class_names_));
    }
    label = class_names_[*id];
  }
  auto found = ids_.find(lowercase(trim(label)));
  if (found == ids_.end()) found = ids_.find(identity_of(label));
  // Unless it is a class of its own, 07 is the class 7.
  if (const auto whole = parse_integer(label); whole && found == ids_.end())
    found = ids_.find(std::to_string(*whole));
  if (found == ids_.end()) {
    return fmt::format("the label '{}' is {} the {} classes {}: {}; model.labels sets the classes{}", label,
                       parse_number(label) ? "out of range for" : "not among", scheme_.classes.size(),
                       scheme_.source, abridged_list(scheme_.classes),
                       scheme_.is_pretrained
                           ? ", and model.use_pretrained_labels=false takes them from the training data"
                           : "");
  }
  targets.push_back(found->second);
  return {};
}

std::string TargetReader::add_flags(const LabelView& label, std::vector<float>& targets) const {
  const auto fault = [&] {
    return fmt::format("the label {} is not a list with a 0 or 1 for each of the {} classes {}", label.text,
                       scheme_.outputs(), scheme_.source);
  };
  if (!label.items || std::ssize(*label.items) != scheme_.outputs()) return fault();
  for (std::size_t id = 0; id < label.items->size(); ++id) {
    const auto flag = parse_flag((*label.items)[id]);
    if (!flag) return fault();
    if (*flag == 1) targets.push_back(static_cast<float>(id));
  }
  return {};
}

}  // namespace lockstep
