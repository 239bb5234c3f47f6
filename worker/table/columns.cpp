#include "worker/table/columns.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <utility>

#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/table/limits.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::table {
namespace {

using Positions = std::vector<std::size_t>;
using Keys = std::span<const std::string_view>;

// These names are all in the form of column_key().
constexpr auto label_keys = std::to_array<std::string_view>({"label", "labels", "goldlabel"});
constexpr auto lesser_label_keys = std::to_array<std::string_view>(
    {"target", "class", "category", "sentiment", "intent", "score", "rating", "isduplicate", "quality", "y"});
constexpr auto match_keys = std::to_array<std::string_view>({"score",
                                                             "scores",
                                                             "similarity",
                                                             "similarityscore",
                                                             "sim",
                                                             "relatedness",
                                                             "relatednessscore",
                                                             "relevance",
                                                             "relevancescore",
                                                             "relevant",
                                                             "isrelevant",
                                                             "match",
                                                             "ismatch",
                                                             "matches",
                                                             "similar",
                                                             "issimilar",
                                                             "duplicate",
                                                             "isduplicate",
                                                             "paraphrase",
                                                             "isparaphrase",
                                                             "same",
                                                             "issame",
                                                             "isselected",
                                                             "ispositive"});
/// In order of preference, as a data set may have several kinds of tags.
constexpr auto tag_keys =
    std::to_array<std::string_view>({"nertags", "tags", "labels", "nertag", "ner", "label"});
constexpr auto text_keys = std::to_array<std::string_view>({"sentence", "text"});
constexpr auto pair_keys = std::to_array<std::array<std::string_view, 2>>({{"sentence1", "sentence2"},
                                                                           {"premise", "hypothesis"},
                                                                           {"question", "sentence"},
                                                                           {"question1", "question2"},
                                                                           {"question", "passage"},
                                                                           {"sentencea", "sentenceb"},
                                                                           {"text", "textpair"},
                                                                           {"text1", "text2"},
                                                                           {"texta", "textb"},
                                                                           {"#1string", "#2string"}});
constexpr auto document_keys = std::to_array<std::string_view>({"content", "document", "body", "code"});
constexpr auto document_pair_keys = std::to_array<std::array<std::string_view, 2>>({{"query", "document"},
                                                                                    {"query", "passage"},
                                                                                    {"query", "positive"},
                                                                                    {"query", "answer"},
                                                                                    {"anchor", "positive"},
                                                                                    {"question", "answer"},
                                                                                    {"source", "target"}});
constexpr auto candidate_pair_keys =
    std::to_array<std::array<std::string_view, 2>>({{"query", "pos"},
                                                    {"query", "positives"},
                                                    {"query", "positive1"},
                                                    {"query", "positivepassages"},
                                                    {"query", "doc"},
                                                    {"query", "docs"},
                                                    {"query", "documents"},
                                                    {"query", "passages"},
                                                    {"anchor", "pos"},
                                                    {"anchor", "positives"},
                                                    {"anchor", "positive1"},
                                                    {"question", "positive"},
                                                    {"question", "positives"},
                                                    {"question", "positivectxs"},
                                                    {"sent0", "sent1"}});
constexpr auto bookkeeping_keys =
    std::to_array<std::string_view>({"", "#", "id", "idx", "index", "uid", "guid", "uuid", "row", "unnamed:0",
                                     "indexlevel0", "date", "time", "timestamp"});

template <typename Range, typename Value>
bool has(const Range& range, const Value& value) {
  return std::ranges::find(range, value) != range.end();
}

bool is_bookkeeping(const std::string& name) {
  const std::string lower = lowercase(name);
  return has(bookkeeping_keys, column_key(name)) || lower.ends_with("_id") || lower.ends_with(" id") ||
         name.ends_with("Id");
}

/// The columns with one of `keys`, but for those that are `taken`.
Positions with_key(std::span<const std::string> names, Keys keys, const Positions& taken = {}) {
  Positions found;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (has(keys, column_key(names[i])) && !has(taken, i)) found.push_back(i);
  }
  return found;
}

/// The columns of exactly this name or, if there are none, those of this name in another spelling.
Positions with_name(std::span<const std::string> names, const std::string& name) {
  Positions found;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) found.push_back(i);
  }
  const std::string key = column_key(name);
  return found.empty() ? with_key(names, std::array{std::string_view(key)}) : found;
}

Positions usual_labels(std::span<const std::string> names, const ColumnChoice& choice,
                       const Positions& taken) {
  for (const std::string_view key : choice.has_word_lists ? Keys(tag_keys) : Keys()) {
    if (Positions tags = with_key(names, std::array{key}, taken); !tags.empty()) return tags;
  }
  // A score beside a positive may only say how the matches were filtered.
  const bool has_positive = choice.has_candidates && std::ranges::count(names, "positive", column_key) > 0;
  for (const Keys keys : {Keys(label_keys), choice.has_candidates ? Keys() : lesser_label_keys,
                          has_positive ? Keys() : match_keys}) {
    Positions found = with_key(names, keys, taken);
    std::erase_if(found, [&](std::size_t column) {
      return choice.has_candidates &&
             std::ranges::count(choice.ignored, column_key(names[column]), column_key) > 0;
    });
    if (!found.empty()) return found;
  }
  return {};
}

/// Every pair of columns with one of `pairs`, and every other column with one of `singles`.
std::vector<Positions> texts_with_keys(std::span<const std::string> names,
                                       std::span<const std::array<std::string_view, 2>> pairs, Keys singles,
                                       Positions taken) {
  std::vector<Positions> found;
  Positions paired;
  for (const auto& [first_key, second_key] : pairs) {
    for (const std::size_t first : with_key(names, std::array{first_key}, taken)) {
      for (const std::size_t second : with_key(names, std::array{second_key}, taken)) {
        found.push_back({first, second});
        paired.insert(paired.end(), {first, second});
      }
    }
  }
  taken.insert(taken.end(), paired.begin(), paired.end());
  for (const std::size_t single : with_key(names, singles, taken)) found.push_back({single});
  return found;
}

/// Every column or pair of columns whose names are usual for texts.
std::vector<Positions> usual_texts(std::span<const std::string> names, const ColumnChoice& choice,
                                   Positions taken = {}) {
  std::vector<Positions> found = texts_with_keys(names, pair_keys, text_keys, taken);
  if (!found.empty()) return found;
  found = choice.has_documents ? texts_with_keys(names, document_pair_keys, document_keys, {})
                               : texts_with_keys(names, document_pair_keys, {}, std::move(taken));
  return found.empty() && choice.has_candidates ? texts_with_keys(names, candidate_pair_keys, {}, {}) : found;
}

bool has_fields(std::span<const std::string> names, const ColumnChoice& choice) {
  try {
    return choice.fields && !choice.fields(names).empty();
  } catch (const InputError&) {
    return false;
  }
}

std::optional<std::size_t> column_number(const std::string& name) {
  if (name.starts_with('0') || name.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  const auto number = parse_integer(name);
  return number && std::cmp_less_equal(*number, max_columns) ? number : std::nullopt;
}

/// Makes one choice, and words its errors.
class Chooser {
 public:
  Chooser(std::span<const std::string> names, const ColumnChoice& choice, std::string where,
          std::string_view if_unnamed)
      : names_(names),
        choice_(choice),
        where_(std::move(where)),
        text_key_(choice.text_key()),
        label_key_(full_key(choice.loader, "label_column")),
        if_unnamed_(usual_labels(names, choice, {}).empty() && usual_texts(names, choice).empty() ? if_unnamed
                                                                                                  : "") {}

  Columns choose() const {
    Columns columns;
    const std::vector<std::string> fields = field_names();
    columns.are_fields = !fields.empty();
    for (const std::string& name : fields.empty() ? choice_.texts : fields)
      columns.texts.push_back(find(name, text_key_));
    for (const std::size_t column : choice_.from_template ? Positions{} : columns.texts) {
      if (std::ranges::count(columns.texts, column) > 1)
        throw InputError("{} names the column '{}' twice", text_key_, names_[column]);
    }
    const auto label = choice_.label_use == LabelUse::required ? required_label(columns.texts)
                                                               : possible_label(columns.texts);
    if (label && has(columns.texts, *label)) {
      throw InputError("{} and {} both name the column '{}'", text_key_, label_key_, choice_.label);
    }
    if (columns.texts.empty()) columns.texts = detect_texts(label ? Positions{*label} : Positions{});
    const bool is_one_text = columns.texts.size() == 1 || choice_.from_template;
    if (choice_.label_use != LabelUse::none && !(choice_.has_candidates && is_one_text))
      columns.label = label;
    return columns;
  }

 private:
  std::vector<std::string> field_names() const {
    try {
      return choice_.fields ? choice_.fields(names_) : std::vector<std::string>{};
    } catch (const InputError& error) {
      throw InputError("{}: {}", where_, error.what());
    }
  }

  Positions named(const std::string& name) const {
    if (!choice_.by_position) return with_name(names_, name);
    const auto number = column_number(name);
    return number && *number <= names_.size() ? Positions{*number - 1} : Positions{};
  }

  std::size_t find(const std::string& name, const std::string& key) const {
    const Positions found = named(name);
    if (found.empty()) {
      throw InputError("{}: no column '{}'{}, which {} asks for; the columns are {}{}", where_, name,
                       name.size() > 2 ? did_you_mean(name, names_) : "", key, listing(), if_unnamed_);
    }
    refuse_twins(found, key);
    return found[0];
  }

  std::optional<std::size_t> required_label(const Positions& texts) const {
    if (!choice_.label.empty()) return find(choice_.label, label_key_);
    const Positions found = usual_labels(names_, choice_, texts);
    if (found.size() == 1) return found[0];
    refuse_twins(found, label_key_);
    throw InputError("{}: cannot tell which column is the label; set {} to one of {}{}", where_, label_key_,
                     listing(), if_unnamed_);
  }

  std::optional<std::size_t> possible_label(const Positions& texts) const {
    const Positions found =
        choice_.label.empty() ? usual_labels(names_, choice_, texts) : named(choice_.label);
    return found.size() == 1 && !has(texts, found[0]) ? std::optional(found[0]) : std::nullopt;
  }

  Positions detect_texts(const Positions& label) const {
    const std::vector<Positions> usual = usual_texts(names_, choice_, label);
    if (usual.size() == 1) return usual[0];
    Positions remaining;
    for (std::size_t i = 0; i < names_.size(); ++i) {
      const std::string key = column_key(names_[i]);
      const bool is_label = has(label, i) || key.starts_with("label") || has(lesser_label_keys, key);
      if (!is_label && !is_bookkeeping(names_[i])) remaining.push_back(i);
    }
    if (remaining.size() == 1) return remaining;
    refuse_twins(remaining, text_key_);
    throw InputError("{}: cannot tell which columns hold the text; set {} to one or two of {}{}", where_,
                     text_key_, listing(), if_unnamed_);
  }

  /// Throws if there are several `candidates` and their names cannot be told apart.
  void refuse_twins(const Positions& candidates, const std::string& key) const {
    if (candidates.size() < 2) return;
    const std::string& name = names_[candidates[0]];
    if (std::ranges::all_of(candidates, [&](auto i) { return column_key(names_[i]) == column_key(name); })) {
      throw InputError("{}: {} columns are named '{}'; rename all but the one for {}. The columns are {}",
                       where_, candidates.size(), name, key, listing());
    }
  }

  std::string listing() const {
    constexpr std::size_t most = 30;
    std::vector<std::string> shown;
    for (const std::string& name : names_.first(std::min(most, names_.size()))) {
      shown.push_back(fmt::format("'{}'", excerpt(name, 60)));
    }
    if (names_.size() > most) shown.push_back(fmt::format("and {} more", names_.size() - most));
    return join(shown);
  }

  std::span<const std::string> names_;
  const ColumnChoice& choice_;
  std::string where_;
  std::string text_key_;
  std::string label_key_;
  std::string_view if_unnamed_;
};

}  // namespace

std::optional<std::size_t> ColumnChoice::highest_number() const {
  std::vector<std::string> names = texts;
  if (!label.empty()) names.push_back(label);
  std::optional<std::size_t> highest;
  for (const std::string& name : names) {
    const auto number = column_number(name);
    if (!number) return std::nullopt;
    highest = std::max(highest, number);
  }
  return highest;
}

bool Columns::uses(std::size_t column) const { return column == label || has(texts, column); }

std::string column_key(std::string_view name) {
  // The search for a header tries whole texts as names.
  constexpr std::size_t longest_folded = 1024;
  name = trim_blanks(name);
  if (name.size() > longest_folded) return fmt::format("{}:{}", name.substr(0, longest_folded), name.size());
  std::string key = fold_case(name);
  std::erase_if(
      key, [](char letter) { return letter == ' ' || letter == '_' || letter == '-' || letter == '\n'; });
  return key;
}

bool is_match_label(std::string_view key) { return has(match_keys, key); }

bool has_label_column(std::span<const std::string> names, const ColumnChoice& choice) {
  return !(choice.label.empty() ? usual_labels(names, choice, {}) : with_name(names, choice.label)).empty();
}

bool has_text_columns(std::span<const std::string> names, const ColumnChoice& choice) {
  if (choice.texts.empty()) return !usual_texts(names, choice).empty() || has_fields(names, choice);
  return std::ranges::all_of(choice.texts, [&](const auto& name) { return !with_name(names, name).empty(); });
}

Columns choose_columns(std::span<const std::string> names, const ColumnChoice& choice,
                       const std::string& where, std::string_view if_unnamed) {
  return Chooser(names, choice, where, if_unnamed).choose();
}

}  // namespace lockstep::table
