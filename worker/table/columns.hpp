#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "worker/table/reading.hpp"

namespace lockstep::table {

/// Which columns to read. What is left empty is detected.
struct ColumnChoice {
  std::string loader;  ///< the config section, such as "train_loader", for messages
  std::vector<std::string> texts;
  std::string label;
  LabelUse label_use = LabelUse::required;
  bool from_template = false;          ///< if so there may be more than two texts
  bool by_position = false;            ///< whether the names are numbers that count the columns from 1
  bool has_documents = false;          ///< if so more names are usual for texts
  bool has_word_lists = false;         ///< see ReadRequest
  bool has_candidates = false;         ///< likewise
  std::vector<std::string> ignored{};  ///< columns that are not the label of candidates
  ChooseFields fields{};

  /// The key that `texts` comes from.
  std::string text_key() const { return full_key(loader, from_template ? "text_template" : "text_columns"); }
  /// The highest of the names, if there are some and all could be column numbers.
  std::optional<std::size_t> highest_number() const;
};

/// Positions among a file's columns.
struct Columns {
  std::vector<std::size_t> texts;
  std::optional<std::size_t> label;
  bool are_fields = false;  ///< whether `texts` are those of ColumnChoice::fields

  bool uses(std::size_t column) const;
  bool operator==(const Columns&) const = default;
};

/// The form in which column names are compared: "Sentence 1", "sentence_1" and "sentence1" share one.
std::string column_key(std::string_view name);

/// Whether a column with this key says by its name how well two texts match, as `similarity` does.
bool is_match_label(std::string_view key);

/// Whether `names` has the chosen label column or, if none is chosen, one with a usual name.
bool has_label_column(std::span<const std::string> names, const ColumnChoice& choice);

/// Whether `names` has the chosen text columns or, if none are chosen, ones with usual names.
bool has_text_columns(std::span<const std::string> names, const ColumnChoice& choice);

/// Finds the chosen columns and detects the others. Errors start with `where`, such as "train.csv:1". They
/// end with `if_unnamed` if the names may be no names at all.
Columns choose_columns(std::span<const std::string> names, const ColumnChoice& choice,
                       const std::string& where, std::string_view if_unnamed = "");

}  // namespace lockstep::table
