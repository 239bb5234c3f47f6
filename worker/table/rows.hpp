#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/config/loader.hpp"
#include "common/files.hpp"
#include "worker/table/bytes.hpp"
#include "worker/table/cell.hpp"

// One data file of any format, as a stream of rows.
namespace lockstep {

using table::Cell;

enum class LabelUse {
  required,
  optional,  ///< read if the file has the column; a row may lack it
  none,
};

/// A value that is neither a text nor the label.
struct OtherField {
  std::string name;
  std::string key;  ///< see table::column_key()
  Cell cell;
};

struct Row {
  std::vector<std::string> texts;  ///< valid UTF-8: one per text column, or the filled-in template
  /// As written, without surrounding white space. Empty only if labels are not required.
  std::string label;
  /// The items of a label that is a list, which may have none.
  std::optional<std::vector<std::string>> label_list;
  /// From 1: the line where the row starts, or its number in a JSON array or a columnar file.
  std::int64_t place = 0;
  std::vector<Cell> cells;  ///< with `keep_cells`, one per column; all text in delimited files
  /// In place of `texts`, one for each column that `choose_fields` named.
  std::vector<Cell> fields{};
  std::vector<OtherField> others{};      ///< those that the request watches, unless they are empty
  std::vector<Cell::Kind> text_kinds{};  ///< with `has_candidates`, one for each text column

  /// Null if the row has none with this key.
  const OtherField* other(std::string_view key) const;
};

/// Words a row's place for messages.
struct RowPlaces {
  std::string file;
  bool are_lines = true;

  /// "train.csv:12", or "train.parquet: row 12".
  std::string operator()(std::int64_t place) const;
};

struct Notice {
  enum class Level { info, warning };

  Level level = Level::warning;
  std::string text;
};

struct FileSummary {
  RowPlaces places;
  std::vector<std::string> columns;          ///< all of them; "1", "2", ... in a file with no header
  std::vector<std::string> text_columns;     ///< as chosen or detected, or those in the template
  std::string label_column;                  ///< empty if no label is read
  std::vector<std::string> class_names;      ///< the data set's own, by id, if it has any
  std::int64_t rows = 0;                     ///< handed over
  std::int64_t skipped = 0;                  ///< under `on_bad_row: skip`; no notice tells of them
  std::string first_skipped;                 ///< the first one's place and fault
  std::vector<Notice> notices;               ///< for the caller to log
  std::vector<std::string> field_columns{};  ///< as `choose_fields` named them
  std::optional<SampleBy> sample_by{};       ///< set if the file is plain text
};

/// Given a file's column names, names the columns to read as they are, lists and nulls too; none to read
/// texts. An InputError, which the reader puts the file's name before, means that these columns will not do.
/// It may be asked about several lines that could be the header, and is not asked about plain text.
using ChooseFields = std::function<std::vector<std::string>(std::span<const std::string> columns)>;

struct ReadRequest {
  std::string loader;  ///< the config section, such as "train_loader", for messages; may be empty
  ReadConfig config;
  LabelUse label = LabelUse::required;
  bool keep_cells = false;
  /// Called once before the first row, when the places, columns and class names are known.
  std::function<void(const FileSummary&)> on_start;
  /// Called now and then with how many of the file's bytes, as stored, are done.
  std::function<void(std::int64_t)> on_progress;
  ChooseFields choose_fields{};
  /// Whether the texts are documents to learn from. Blank ones are then passed over, and plain text has
  /// paragraphs by default. A long document of plain text comes as several rows with one place.
  bool has_documents = false;
  /// Whether a row may be a list of words, with a list of tags as its label. Tags have other usual names than
  /// labels, and a file may be in CoNLL's format, whose columns are `tokens`, a field, and `tags`.
  bool has_word_lists = false;
  /// Whether a row may be a query with candidates to compare it with. Then there may be any number of text
  /// columns, of which all but the first may hold JSON lists, and all but the first two nothing. Only two
  /// texts or more have a label, which says how well they match.
  bool has_candidates = false;
  /// Given a column's key, whether rows are to have its value among their `others`. May be unset.
  std::function<bool(std::string_view key)> watches{};

  /// Whether `watches` accepts this column, and the config does not ignore it.
  bool is_watched(const std::string& column) const;
};

/// Takes a row. False ends the reading.
using TakeRow = std::function<bool(Row&&)>;

/// Hands over a file's rows in order, in bounded memory. Whatever cannot be read with certainty is an
/// InputError that names the file and the row, and may come after rows were taken. So is a file with no rows,
/// unless all were skipped.
FileSummary read_rows(const fs::path& path, const ReadRequest& request, const TakeRow& take);

/// The same for any format but Parquet and Arrow, from bytes that may be in memory.
FileSummary read_rows(const table::ByteSource& source, const ReadRequest& request, const TakeRow& take);

}  // namespace lockstep
