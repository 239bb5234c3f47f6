#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "worker/data/corpus.hpp"
#include "worker/data/labels.hpp"
#include "worker/data/token_cache.hpp"

namespace lockstep {

/// The rows of a corpus that a run uses, with their targets. It is a handle to cache entries, and nothing
/// that it answers takes a pass over the rows. What a row's tokens and columns are is up to its task.
class TokenStore {
 public:
  /// Every row whose label fits `labels`. Another is an InputError that names it, unless bad rows are
  /// skipped.
  TokenStore(const TokenCache& cache, const Corpus& corpus, const LabelScheme& labels, bool skips_bad_rows);

  /// Says of each row, asked once in rising order, whether it stays.
  using Filter = std::function<bool(std::int64_t row)>;
  /// Some of the rows. `rule` tells this filter from all others, and `make_filter` is called only if the
  /// result is not cached.
  TokenStore subset(const std::string& rule, const std::function<Filter()>& make_filter) const;

  std::int64_t rows() const { return std::ssize(rows_); }
  std::int64_t length(std::int64_t row) const { return corpus_.length(rows_[row]); }
  bool is_truncated(std::int64_t row) const { return corpus_.is_truncated(rows_[row]); }
  std::span<const std::int32_t> ids(std::int64_t row) const { return corpus_.ids(rows_[row]); }
  template <typename T>
  std::span<const T> column(TokenColumn<T> column, std::int64_t row) const {
    return corpus_.column(column, rows_[row]);
  }
  /// For rows with a loss mask, how many of the row's tokens are supervised. It may be none.
  std::int64_t supervised(std::int64_t row) const {
    return std::ranges::count(column(token_columns::loss_mask, row), 1);
  }
  /// The value, the class id, or a list of class ids. Nothing without labels.
  std::span<const float> targets(std::int64_t row) const;
  std::uint64_t first_text(std::int64_t row) const { return corpus_.first_text(rows_[row]); }
  std::string place(std::int64_t row) const { return corpus_.place(rows_[row]); }
  std::pair<std::int64_t, std::int64_t> document(std::int64_t row) const {
    return corpus_.document(rows_[row]);
  }

  const Corpus& corpus() const { return corpus_; }
  const TokenCache& cache() const { return cache_; }
  bool has_target_lists() const { return !target_offsets_.empty(); }
  /// The first of its rows that is from the corpus's `file` or a later one; rows() if there is none.
  std::int64_t first_row_of(std::size_t file) const;

  std::int64_t tokens() const;
  std::int64_t truncated_rows() const;
  /// Both only for rows with a loss mask.
  std::int64_t supervised_tokens() const;
  std::int64_t unsupervised_rows() const;
  /// How often each class is a target; empty for regression.
  std::span<const std::int64_t> class_counts() const { return entry_.array<std::int64_t>("class_counts"); }
  /// The least length that `percent` of the rows do not exceed.
  std::int64_t length_percentile(int percent) const;
  /// In reading, and for their labels.
  Skipped skipped() const;

  /// Equal for two stores that train alike, whichever files they came from. Checkpoints hold it.
  std::string fingerprint() const { return std::string(entry_.text("fingerprint")); }

 private:
  TokenStore(TokenCache cache, Corpus corpus, CacheEntry entry);

  TokenCache cache_;
  Corpus corpus_;
  CacheEntry entry_;
  std::span<const std::int64_t> rows_;  ///< in the corpus, rising
  std::span<const float> targets_;
  std::span<const std::int64_t>
      target_offsets_;  ///< [rows + 1] if rows have lists of targets, and otherwise empty
};

}  // namespace lockstep
