#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

// Arithmetic on matrices that fit the cache, inlined into each vectorised version of a kernel. A sentence's
// attention is thousands of such products, each of which takes less time than a call into LibTorch.
namespace lockstep::cpu {

/// A matrix in a Tile, whose `columns` are whole vectors.
struct Part {
  float* row(std::int64_t i) const { return values + i * stride; }

  float* values;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
};

/// A scratch matrix whose rows are padded with zeros to whole vectors.
class Tile {
 public:
  static constexpr std::int64_t row_multiple = 16;

  /// Makes it all zeros.
  void reset(std::int64_t rows, std::int64_t columns) {
    rows_ = rows;
    columns_ = columns;
    stride_ = padded(columns);
    // Long rows lie an odd number of cache lines apart, or a column's lines would evict each other.
    if (stride_ > 8 * row_multiple) stride_ |= row_multiple;
    values_.assign(rows * stride_, 0.0F);
  }
  void load(const float* source, std::int64_t source_stride, std::int64_t rows, std::int64_t columns) {
    reset(rows, columns);
    for (std::int64_t i = 0; i < rows; ++i) std::copy_n(source + i * source_stride, columns, row(i));
  }
  /// As load(), where `rows` and `columns` are the source's.
  void load_transposed(const float* source, std::int64_t source_stride, std::int64_t rows,
                       std::int64_t columns) {
    reset(columns, rows);
    for (std::int64_t i = 0; i < rows; ++i) {
      for (std::int64_t j = 0; j < columns; ++j) row(j)[i] = source[i * source_stride + j];
    }
  }
  void store(float* target, std::int64_t target_stride) const {
    for (std::int64_t i = 0; i < rows_; ++i) std::copy_n(row(i), columns_, target + i * target_stride);
  }

  Part rows(std::int64_t first, std::int64_t count) { return {row(first), count, padded(columns_), stride_}; }
  /// `first` is a multiple of row_multiple.
  Part columns(std::int64_t first, std::int64_t count) {
    return {row(0) + first, rows_, padded(count), stride_};
  }
  Part all() { return rows(0, rows_); }

  std::int64_t stride() const { return stride_; }
  float* row(std::int64_t i) { return values_.data() + i * stride_; }
  const float* row(std::int64_t i) const { return values_.data() + i * stride_; }

 private:
  static std::int64_t padded(std::int64_t columns) {
    return (columns + row_multiple - 1) / row_multiple * row_multiple;
  }

  std::vector<float> values_;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t stride_ = 0;
};

/// The left factor of a product, read one value at a time, so it may have any layout.
struct Factor {
  const float* values;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

inline Factor plain(const Tile& tile) { return {tile.row(0), tile.stride(), 1}; }
inline Factor transposed(const Tile& tile) { return {tile.row(0), 1, tile.stride()}; }

/// `Rows` rows and row_multiple columns of add_product(), summed in registers.
template <int Rows>
[[gnu::always_inline]] inline void add_product_at(const Part& c, std::int64_t first, std::int64_t column,
                                                  const Factor& a, const Part& b) {
  using Vector [[gnu::vector_size(32)]] = float;
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  Vector sums[Rows][2];
  for (int i = 0; i < Rows; ++i) {
    std::memcpy(&sums[i][0], c.row(first + i) + column, sizeof(Vector));
    std::memcpy(&sums[i][1], c.row(first + i) + column + lanes, sizeof(Vector));
  }
  for (std::int64_t k = 0; k < b.rows; ++k) {
    Vector low;
    Vector high;
    std::memcpy(&low, b.row(k) + column, sizeof(Vector));
    std::memcpy(&high, b.row(k) + column + lanes, sizeof(Vector));
    for (int i = 0; i < Rows; ++i) {
      const float left = a.values[(first + i) * a.row_stride + k * a.column_stride];
      sums[i][0] += left * low;
      sums[i][1] += left * high;
    }
  }
  for (int i = 0; i < Rows; ++i) {
    std::memcpy(c.row(first + i) + column, &sums[i][0], sizeof(Vector));
    std::memcpy(c.row(first + i) + column + lanes, &sums[i][1], sizeof(Vector));
  }
}

/// c += a b, in pieces that stay in the first-level cache. Each element's terms are added in the order of b's
/// rows.
[[gnu::always_inline]] inline void add_product(const Part c, const Factor a, const Part b) {
  constexpr int register_rows = 4;
  constexpr std::int64_t piece_rows = 32;
  constexpr std::int64_t piece_terms = 128;
  for (std::int64_t first = 0; first < c.rows; first += piece_rows) {
    const std::int64_t end = std::min(first + piece_rows, c.rows);
    for (std::int64_t k = 0; k < b.rows; k += piece_terms) {
      const Factor left{a.values + k * a.column_stride, a.row_stride, a.column_stride};
      const Part right{b.row(k), std::min(piece_terms, b.rows - k), b.columns, b.stride};
      for (std::int64_t column = 0; column < c.columns; column += Tile::row_multiple) {
        std::int64_t row = first;
        for (; row + register_rows <= end; row += register_rows)
          add_product_at<register_rows>(c, row, column, left, right);
        for (; row < end; ++row) add_product_at<1>(c, row, column, left, right);
      }
    }
  }
}

/// e^x for x <= 0, to about one unit in the last place, in a form that vectorises. Below e^-60 it gives 0,
/// which keeps slow subnormal numbers out of the products that follow.
[[gnu::always_inline]] inline float exp_nonpositive(float x) {
  constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = (x - n * 0.693359375F) + n * 2.12194440e-4F;  // x - n ln 2, in two parts
  float series = 1.0F / 5040;
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
    series = series * r + term;
  const auto power = std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23);
  return x < -60.0F ? 0.0F : series * power;
}

[[gnu::always_inline]] inline float largest_of(const float* x, std::int64_t count) {
  float largest = x[0];
#pragma omp simd reduction(max : largest)
  for (std::int64_t i = 0; i < count; ++i) largest = x[i] > largest ? x[i] : largest;
  return largest;
}

/// Replaces x by softmax(scale * x).
[[gnu::always_inline]] inline void softmax(float* x, std::int64_t count, float scale) {
  const float largest = largest_of(x, count);
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (std::int64_t i = 0; i < count; ++i) {
    x[i] = exp_nonpositive((x[i] - largest) * scale);
    total += x[i];
  }
  const float inverse = 1 / total;
  for (std::int64_t i = 0; i < count; ++i) x[i] *= inverse;
}

}  // namespace lockstep::cpu
