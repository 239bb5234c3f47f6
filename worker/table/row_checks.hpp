#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "worker/table/reading.hpp"

namespace lockstep::table {

/// Finds what only shows beside a file's other rows: footers, and labels that are several in one.
class RowChecks {
 public:
  explicit RowChecks(ReadContext& reading) : reading_(reading) {}

  /// Counts a row whose texts are still one per column. Under `on_bad_row: skip` it may be a BadRow.
  void see(const Row& row);
  /// Whether the row last seen is a spreadsheet's row of totals, provided that no other follows.
  bool saw_total() const { return saw_total_; }
  /// Throws or warns, once every row has been seen.
  void finish();

 private:
  /// Each label's first place.
  using Labels = std::unordered_map<std::string, std::int64_t>;

  void remember(Labels& labels, const Row& row);
  std::string no_text(std::int64_t place, const std::string& label) const;

  ReadContext& reading_;
  Labels with_text_;
  Labels without_text_;
  std::size_t label_bytes_ = 0;
  bool knows_all_labels_ = true;
  std::int64_t rows_ = 0;
  std::int64_t empty_texts_ = 0;
  std::int64_t first_empty_text_ = 0;
  double label_sum_ = 0;
  bool saw_total_ = false;
};

}  // namespace lockstep::table
