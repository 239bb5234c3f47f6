#include "worker/tasks/contrastive/fields.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <nlohmann/json.hpp>

#include "common/json_nesting.hpp"
#include "common/text.hpp"
#include "worker/data/label_stats.hpp"
#include "worker/table/bad_row.hpp"
#include "worker/table/columns.hpp"
#include "worker/table/json_syntax.hpp"
#include "worker/text/utf8.hpp"

namespace lockstep::pair_fields {
namespace {

using table::BadRow;

constexpr double highest_usual_grade = 5;

std::string_view without_number(std::string_view key) {
  return key.substr(0, key.find_last_not_of("0123456789") + 1);
}

/// Whether the key is one of `words`, which may be followed by a word for texts and by a number.
bool names_texts(std::string_view key, std::initializer_list<std::string_view> words) {
  key = without_number(key);
  if (key.ends_with('s') && !is_one_of(key, words)) key.remove_suffix(1);
  return std::ranges::any_of(words, [&](std::string_view word) {
    return key.starts_with(word) &&
           is_one_of(key.substr(word.size()), {"", "passage", "document", "doc", "ctx", "context", "text",
                                               "sentence", "answer", "example", "sample"});
  });
}

bool is_label(std::string_view key) {
  return is_one_of(key, {"label", "labels", "goldlabel"}) || table::is_match_label(key);
}

std::optional<double> parse_grade(std::string_view label) {
  if (const auto flag = parse_flag(label)) return *flag;
  if (const auto number = parse_number(trim(label))) return number;
  const std::string word = table::column_key(label);
  if (is_one_of(word, {"no", "n", "negative", "different", "irrelevant", "dissimilar", "mismatch", "bad",
                       "wrong", "incorrect", "unrelated"}))
    return 0;
  if (is_one_of(word, {"yes", "y", "positive", "good", "correct", "related"})) return 1;
  for (const std::string_view negation : {"", "not", "non", "no"}) {
    if (word.starts_with(negation) &&
        is_one_of(word.substr(negation.size()),
                  {"match", "relevant", "similar", "duplicate", "equivalent", "paraphrase", "same"}))
      return negation.empty() ? 1 : 0;
  }
  return std::nullopt;
}

/// Whether a label could have this value for a pair that is no match. Most counts and years could not.
bool may_mean_mismatch(const std::string& value) {
  const auto is_low = [](const std::string& label) {
    const double grade = parse_grade(label).value_or(1);
    return grade >= -1 && grade < highest_usual_grade && (grade < 1 || grade != std::round(grade));
  };
  if (!value.starts_with('[') || !value.ends_with(']')) return is_low(value);
  return std::ranges::any_of(split(value.substr(1, value.size() - 2), ','), is_low);
}

bool has_any_of(std::string_view key, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts,
                             [&](std::string_view part) { return key.find(part) != std::string_view::npos; });
}

/// Whether the name says that a higher value is a better match.
bool rises_with_match(std::string_view key) {
  return has_any_of(key, {"match", "relevan", "relat", "similar", "duplicate", "same", "paraphrase",
                          "equivalent", "correct", "click", "select"}) &&
         !has_any_of(key, {"no", "un", "mis", "dis", "irr", "inc", "neg", "rank"});
}

float grade_of(const FileSummary& file, std::string_view label) {
  const std::string& column = file.label_column;
  if (label.empty()) throw BadRow("no label: '{}' is empty; fill it in or delete the row", column);
  if (const auto id = parse_integer(label); id && *id >= 0 && *id < std::ssize(file.class_names))
    label = file.class_names[*id];
  const std::optional<double> grade = parse_grade(label);
  if (!grade || !std::isfinite(static_cast<float>(*grade))) {
    throw BadRow(
        "'{}' is `{}`, which does not say how well the texts match; write a number, true or false, or add "
        "the column to the loader's ignore_fields",
        column, excerpt(label));
  }
  return static_cast<float>(*grade);
}

/// A string, or a passage as DPR and Tevatron have it.
std::string text_of_item(const nlohmann::json& item, const std::string& column) {
  if (item.is_null()) return {};
  if (item.is_string()) return item;
  if (!item.is_object() || !item.value("text", nlohmann::json()).is_string())
    throw BadRow("'{}' holds `{}`, which is neither a text nor an object with one in `text`", column,
                 excerpt(item.dump()));
  const nlohmann::json title = item.value("title", nlohmann::json());
  const bool has_title = title.is_string() && !is_blank(title.get<std::string>());
  return (has_title ? title.get<std::string>() + " " : "") + item["text"].get<std::string>();
}

/// Whether an item of a list of documents says of itself that it is no match.
bool is_marked_as_mismatch(const nlohmann::json& item, const std::string& column) {
  if (!item.is_object()) return false;
  std::string doubt;
  for (const auto& [name, value] : item.items()) {
    const std::string key = table::column_key(name);
    const std::string label = value.is_string() ? value.get<std::string>() : value.dump();
    const double grade = parse_grade(label).value_or(NAN);
    if (is_label(key) && !key.starts_with("score") && (grade == 0 || grade == 1)) return grade == 0;
    if (!is_one_of(key, {"text", "title"}) && is_watched(key) && (is_label(key) || may_mean_mismatch(label)))
      doubt = fmt::format("'{}' is `{}`", name, excerpt(label));
  }
  if (doubt.empty()) return false;
  throw BadRow(
      "in an item of '{}', {}, which may mean that it is no match; give each item a `label` of 0 or 1, or "
      "call the column "
      "'positives' if all are matches",
      column, doubt);
}

/// A delimited file has a list as JSON or Python write it. `mismatches`, if given, gets the items that are
/// marked so.
std::vector<std::string> texts_in(const Cell& cell, const std::string& column,
                                  std::vector<std::string>* mismatches = nullptr) {
  const std::string& text = cell.text;
  if ((text.starts_with("('") || text.starts_with("(\"")) && text.ends_with(')')) {
    if (auto tuple = table::parse_list("[" + text.substr(1, text.size() - 2) + "]")) return *tuple;
  }
  const std::string_view inside = text.starts_with('[') ? trim(std::string_view(text).substr(1)) : "";
  const bool may_be_list = inside.find_first_of("\"'{]") == 0;
  if (cell.kind != Cell::Kind::json && !may_be_list) return {text};
  refuse_deep_json(text, column);
  nlohmann::json items = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (items.is_discarded()) {
    if (auto list = table::parse_list(text)) return *list;
    const bool is_python = inside.starts_with("{'") && text.ends_with("}]");
    if (cell.kind != Cell::Kind::json && !is_python) return {text};
    throw BadRow("'{}' is `{}`, which is no valid JSON", column, excerpt(text));
  }
  if (!items.is_array()) items = nlohmann::json::array({items});
  std::vector<std::string> texts;
  for (const nlohmann::json& item : items)
    (mismatches != nullptr && is_marked_as_mismatch(item, column) ? *mismatches : texts)
        .push_back(text_of_item(item, column));
  return texts;
}

void append(std::vector<std::string>& all, std::vector<std::string> more) {
  std::ranges::move(more, std::back_inserter(all));
}

/// For a list of texts with a list of labels.
void sort_by_labels(Candidates& candidates, const FileSummary& file, const std::vector<std::string>& labels) {
  const auto is_flag = [](const std::string& label) { return parse_flag(label).has_value(); };
  if (labels.size() != candidates.positives.size() || !std::ranges::all_of(labels, is_flag)) {
    throw BadRow(
        "'{}' is a list, so it must have a 0 or 1 for each text of '{}'; if it holds a teacher's scores, "
        "add it to the loader's ignore_fields",
        file.label_column, file.text_columns[1]);
  }
  for (std::size_t at = 0; std::string& text : std::exchange(candidates.positives, {}))
    (parse_flag(labels[at++]) == 1 ? candidates.positives : candidates.negatives).push_back(std::move(text));
}

}  // namespace

bool is_negative(std::string_view key) {
  if (key.starts_with("hard")) key.remove_prefix(4);
  return names_texts(key, {"neg", "negative", "rejected", "contradiction"}) ||
         (names_texts(key, {"wrong", "incorrect"}) && !is_one_of(key, {"wrong", "incorrect"}));
}

bool is_positive(std::string_view key) { return names_texts(key, {"pos", "positive"}); }

bool has_meaning(std::string_view key) { return is_negative(key) || is_label(key); }

bool is_watched(std::string_view key) {
  const std::string_view name = without_number(key);
  const bool is_id = (name.ends_with("id") && !name.ends_with("valid")) || name.ends_with("ids") ||
                     name.ends_with("idx") || name.ends_with("index");
  const bool chooses = has_any_of(name, {"positive", "correct", "gold", "label"}) && !name.ends_with("id") &&
                       !name.ends_with("ids");
  return (!is_id || chooses) && !is_one_of(name, {"", "#", "row", "unnamed:", "indexlevel", "fold", "split"});
}

std::string objection(const FileSummary& file, const RowShape& shape, const OtherField& field,
                      bool has_plain_pairs) {
  const auto& [name, key, cell] = field;
  if (is_negative(key)) {
    if (has_plain_pairs) return "holds negatives, but this model's run took only pairs";
    if (shape.is_one_text())
      return "holds negatives, but these rows have one text, and no query with a positive";
  }
  if (shape.is_one_text()) return {};
  if (has_plain_pairs) {
    if (!is_label(key) || parse_flag(cell.text) == 1) return {};
    return fmt::format("is `{}`, but this model's run took every pair as a match", excerpt(cell.text));
  }
  if (is_negative(key) || is_positive(key)) {
    const bool is_text = cell.kind != Cell::Kind::number && cell.kind != Cell::Kind::boolean;
    return is_text ? "" : fmt::format("is `{}`, where a text should be", cell.text);
  }
  if (is_one_of(key, {"sentence3", "sent2", "text3", "textc", "sentencec"}))
    return "is a third text; if it is a negative, name all three in text_columns";
  if (!file.label_column.empty()) return {};
  const bool may_be_label = is_label(key) || is_one_of(key, {"grade", "rating", "judgement", "judgment"}) ||
                            (rises_with_match(key) && parse_grade(cell.text));
  if (may_be_label ? parse_grade(cell.text) == 1 : !may_mean_mismatch(cell.text)) return {};
  const bool has_negatives =
      file.text_columns.size() > 2 || std::ranges::any_of(file.columns, is_negative, table::column_key);
  if (has_negatives && !is_label(key)) return {};
  return fmt::format(
      "is `{}`, which may mean that this pair is no match; if higher values are better matches, name it in "
      "label_column",
      excerpt(cell.text));
}

std::string describe_columns(const FileSummary& file, const ReadRequest& request) {
  std::vector<std::string> positives{file.text_columns[1]};
  std::vector<std::string> negatives(file.text_columns.begin() + 2, file.text_columns.end());
  for (const std::string& name : file.columns) {
    if (!request.is_watched(name) || name == file.label_column ||
        std::ranges::count(file.text_columns, name) > 0)
      continue;
    if (is_positive(table::column_key(name))) positives.push_back(name);
    if (is_negative(table::column_key(name))) negatives.push_back(name);
  }
  const bool has_label = !file.label_column.empty();
  return fmt::format("queries from '{}', {} from '{}'{}{}", file.text_columns[0],
                     has_label ? "documents" : "positives", join(positives, "', '"),
                     negatives.empty() ? "" : fmt::format(", negatives from '{}'", join(negatives, "', '")),
                     has_label ? fmt::format(", labels from '{}'", file.label_column) : "");
}

Candidates candidates_of(const FileSummary& file, const Row& row) {
  Candidates candidates;
  for (std::size_t at = 1; at < row.texts.size(); ++at) {
    const std::string& column = file.text_columns[at];
    const bool is_unsorted = at == 1 && file.label_column.empty() && !is_positive(table::column_key(column));
    append(
        at == 1 ? candidates.positives : candidates.negatives,
        texts_in({row.text_kinds[at], row.texts[at]}, column, is_unsorted ? &candidates.negatives : nullptr));
  }
  if (row.label_list) {
    sort_by_labels(candidates, file, *row.label_list);
  } else if (!file.label_column.empty()) {
    candidates.grade = grade_of(file, row.label);
  }
  for (const auto& [name, key, cell] : row.others) {
    if (is_positive(key)) append(candidates.positives, texts_in(cell, name));
    if (is_negative(key)) append(candidates.negatives, texts_in(cell, name));
  }
  std::erase_if(candidates.positives, is_blank);
  std::erase_if(candidates.negatives, is_blank);
  return candidates;
}

bool have_grades(const FileSummary& file, std::span<const Row> rows) {
  const auto is_flag = [](const Row& row) { return parse_flag(row.label).has_value(); };
  const auto is_grade = [](const Row& row) { return parse_grade(row.label).has_value(); };
  const auto is_fraction = [](const Row& row) {
    return parse_number(row.label) && !parse_integer(row.label);
  };
  if (!file.class_names.empty() || !std::ranges::all_of(rows, is_grade)) return false;
  return table::is_match_label(table::column_key(file.label_column)) || std::ranges::all_of(rows, is_flag) ||
         std::ranges::any_of(rows, is_fraction);
}

std::string guess_label_column(const FileSummary& file, std::span<const Row> rows) {
  if (is_positive(table::column_key(file.text_columns[1]))) return {};
  struct Values {
    std::size_t grades = 0;
    bool has_mismatch = false;
  };
  std::map<std::string, Values> columns;
  for (const Row& row : rows) {
    for (const auto& [name, key, cell] : row.others) {
      if (is_negative(key)) return {};
      columns[name].grades +=
          std::abs(parse_grade(cell.text).value_or(INFINITY)) <= highest_usual_grade ? 1 : 0;
      columns[name].has_mismatch |= may_mean_mismatch(cell.text) && rises_with_match(key);
    }
  }
  std::erase_if(columns,
                [&](const auto& it) { return it.second.grades < rows.size() || !it.second.has_mismatch; });
  return columns.size() == 1 ? columns.begin()->first : "";
}

}  // namespace lockstep::pair_fields
