#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "worker/table/labelled_rows.hpp"
#include "worker/tokenizer/tokenizer.hpp"

namespace lockstep {

/// A data set's tokens and targets, by row.
class TokenStore {
 public:
  /// Tokenises every row of `table` on `threads` threads. `targets` has one class id or value per row.
  TokenStore(const LabelledRows& table, std::vector<float> targets, const Tokenizer& tokenizer,
             std::int64_t max_length, int threads);

  std::int64_t rows() const { return std::ssize(targets_); }
  std::int64_t tokens() const { return offsets_.back(); }
  std::int64_t truncated_rows() const { return truncated_rows_; }

  std::int64_t length(std::int64_t row) const { return offsets_[row + 1] - offsets_[row]; }
  std::span<const std::int32_t> ids(std::int64_t row) const {
    return std::span(ids_).subspan(offsets_[row], length(row));
  }
  std::span<const std::uint8_t> segments(std::int64_t row) const {
    return std::span(segments_).subspan(offsets_[row], length(row));
  }
  std::span<const float> targets() const { return targets_; }

  /// Equal for two stores that train alike, whichever files they came from.
  std::string fingerprint() const;

 private:
  std::vector<std::int64_t> offsets_{0};
  std::vector<std::int32_t> ids_;
  std::vector<std::uint8_t> segments_;
  std::vector<float> targets_;
  std::int64_t truncated_rows_ = 0;
};

}  // namespace lockstep
