#pragma once

#include "worker/data/row_schema.hpp"

// What the columns of a row with a query mean: positives, negatives and labels, as people write them.
namespace lockstep::pair_fields {

/// Whether a row should have the value of the column with this key.
bool is_watched(std::string_view key);
/// Whether its name alone says that it holds negatives or a label.
bool has_meaning(std::string_view key);
/// Whether it holds negatives, or further positives.
bool is_negative(std::string_view key);
bool is_positive(std::string_view key);

/// See RowSchema. `has_plain_pairs` is as in EmbedderOptions.
std::string objection(const FileSummary& file, const RowShape& shape, const OtherField& field,
                      bool has_plain_pairs);

/// Says which column gives what.
std::string describe_columns(const FileSummary& file, const ReadRequest& request);

struct Candidates {
  std::vector<std::string> positives;  ///< or the one text that `grade` is of
  std::vector<std::string> negatives;
  float grade = 1;
};

/// All of a row but its query, without blank texts. A fault is a table::BadRow.
Candidates candidates_of(const FileSummary& file, const Row& row);

/// Whether the labels of these first rows say how well two texts match, and are not classes.
bool have_grades(const FileSummary& file, std::span<const Row> rows);

/// The only column that could be the label of these first rows, if none has a usual name for one. Its name
/// must say that higher is better.
std::string guess_label_column(const FileSummary& file, std::span<const Row> rows);

}  // namespace lockstep::pair_fields
