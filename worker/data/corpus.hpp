#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "worker/data/cache_entry.hpp"
#include "worker/data/label_stats.hpp"
#include "worker/data/token_row.hpp"
#include "worker/table/rows.hpp"

namespace lockstep {

struct CorpusFile {
  std::string name;  ///< as `weights` knows it
  RowPlaces places;
  std::vector<std::string> class_names{};
  std::int64_t first_row = 0;
};

/// Rows that `on_bad_row: skip` left out.
struct Skipped {
  std::int64_t rows = 0;
  std::string first;  ///< its place and fault

  void add(const Skipped& more);
};

/// What reading found, kept so that a later start can say the same.
struct CorpusNotes {
  std::vector<CorpusFile> files;
  std::vector<std::string> text_columns;
  std::string label_column;
  std::int64_t texts = 1;  ///< in a row, as the first file has them
  std::vector<std::string> token_columns;
  std::vector<std::string> readings;  ///< each way that a file was read, in words, if the files may differ
  Skipped skipped;
  std::vector<Notice> notices;
  LabelStats label_stats;
  std::vector<std::string> unused_columns;
  std::string refusal;  ///< see CorpusOrder::has_begun

  /// Gives `read` these columns, where it names none.
  void lend_columns(ReadConfig& read) const;
};

/// Every row of a loader's files, tokenised, with its label as written. It depends on no seed and no choice
/// of classes, and is a handle to a cache entry.
class Corpus {
 public:
  explicit Corpus(CacheEntry entry);

  const CacheEntry& entry() const { return entry_; }
  const CorpusNotes& notes() const { return *notes_; }
  /// "train.csv", or "a.csv and 3 more files".
  std::string origin() const;

  std::int64_t rows() const { return std::ssize(places_); }
  std::int64_t length(std::int64_t row) const { return offsets_[row + 1] - offsets_[row]; }
  std::span<const std::int32_t> ids(std::int64_t row) const {
    return ids_.subspan(offsets_[row], length(row));
  }
  template <typename T>
  bool has(TokenColumn<T> column) const {
    return std::ranges::count(notes_->token_columns, column.name) > 0;
  }
  template <typename T>
  std::span<const T> column(TokenColumn<T> column, std::int64_t row) const {
    return {reinterpret_cast<const T*>(column_bytes(column.name, row).data()), ids(row).size()};
  }
  std::span<const char> column_bytes(std::string_view name, std::int64_t row) const;
  bool is_truncated(std::int64_t row) const { return truncated_[row] != 0; }
  /// The row's file, and its place there: equal for the pieces of one text, and otherwise rising.
  std::pair<std::int64_t, std::int64_t> document(std::int64_t row) const;
  /// A checksum of the first of the row's texts, as it was before it was cut; 0 if there is no second.
  std::uint64_t first_text(std::int64_t row) const { return first_texts_[row]; }
  LabelView label(std::int64_t row) const;
  /// Such as "train.csv:12".
  std::string place(std::int64_t row) const;

 private:
  CacheEntry entry_;
  std::shared_ptr<const CorpusNotes> notes_;
  std::span<const std::int64_t> offsets_;  ///< [rows + 1], into the arrays with a value per token
  std::span<const std::int32_t> ids_;
  std::vector<std::span<const char>> columns_;  ///< in the order of the notes' token_columns
  std::span<const std::uint8_t> truncated_;
  std::span<const std::int64_t> places_;
  std::span<const std::uint64_t> first_texts_;
  std::span<const std::int64_t> label_offsets_;
  std::string_view labels_;
};

/// Streams rows into the entry that a Corpus reads.
class CorpusWriter {
 public:
  explicit CorpusWriter(EntryWriter& entry);

  /// The writer fills in the files and the label statistics.
  CorpusNotes& notes() { return notes_; }
  std::int64_t rows() const { return rows_; }

  void begin_file(CorpusFile file);
  void add(const Row& row, const TokenRow& tokens);
  void finish();

 private:
  EntryWriter& entry_;
  ArrayWriter& offsets_;
  ArrayWriter& ids_;
  std::vector<ArrayWriter*> columns_;
  ArrayWriter& truncated_;
  ArrayWriter& places_;
  ArrayWriter& first_texts_;
  ArrayWriter& label_offsets_;
  ArrayWriter& labels_;
  CorpusNotes notes_;
  LabelCounter label_counter_;
  std::int64_t rows_ = 0;
  std::int64_t tokens_ = 0;
  std::int64_t label_bytes_ = 0;
};

}  // namespace lockstep
