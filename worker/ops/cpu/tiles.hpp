#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include <boost/align/aligned_allocator.hpp>

#include "common/rounding.hpp"
#include "worker/ops/cpu/product.hpp"
#include "worker/ops/cpu/vectorised.hpp"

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

  std::int64_t padded_columns() const { return padded(columns_); }
  std::int64_t stride() const { return stride_; }
  float* row(std::int64_t i) { return values_.data() + i * stride_; }
  const float* row(std::int64_t i) const { return values_.data() + i * stride_; }

 private:
  static std::int64_t padded(std::int64_t columns) { return round_up(columns, row_multiple); }

  std::vector<float, boost::alignment::aligned_allocator<float, row_multiple * sizeof(float)>> values_;
  std::int64_t rows_ = 0;
  std::int64_t columns_ = 0;
  std::int64_t stride_ = 0;
};

inline Factor plain(const Tile& tile) { return {tile.row(0), tile.stride(), 1}; }
inline Factor transposed(const Tile& tile) { return {tile.row(0), 1, tile.stride()}; }

/// `Rows` rows and `Vectors` vectors of columns of add_product(), summed in registers.
template <int Lanes, int Rows, int Vectors>
[[gnu::always_inline]] inline void add_product_at(const Part& c, std::int64_t first, std::int64_t column,
                                                  const Factor& a, const Part& b) {
  using Vector = typename Register<Lanes>::Type;
  constexpr std::int64_t lanes = Lanes;
  Vector sums[Rows][Vectors];
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v)
      std::memcpy(&sums[i][v], c.row(first + i) + column + v * lanes, sizeof(Vector));
  }
  for (std::int64_t k = 0; k < b.rows; ++k) {
    Vector right[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) std::memcpy(&right[v], b.row(k) + column + v * lanes, sizeof(Vector));
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const float left = a.values[(first + i) * a.row_stride + k * a.column_stride];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[i][v] += left * right[v];
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v)
      std::memcpy(c.row(first + i) + column + v * lanes, &sums[i][v], sizeof(Vector));
  }
}

/// The same for all rows, and for as many such strips as there is room for from `column`. Returns their end.
template <int Lanes, int Rows, int Vectors>
[[gnu::always_inline]] inline std::int64_t add_strips(const Part& c, std::int64_t column, const Factor& a,
                                                      const Part& b) {
  constexpr std::int64_t width = std::int64_t{Lanes} * Vectors;
  for (; column + width <= c.columns; column += width) {
    std::int64_t row = 0;
    for (; row + Rows <= c.rows; row += Rows) add_product_at<Lanes, Rows, Vectors>(c, row, column, a, b);
    for (; row < c.rows; ++row) add_product_at<Lanes, 1, Vectors>(c, row, column, a, b);
  }
  return column;
}

/// c += a b, in pieces that stay in the first-level cache. Each element's terms are added in the order of b's
/// rows.
template <int Lanes>
[[gnu::always_inline]] inline void add_product(const Part c, const Factor a, const Part b) {
  constexpr std::int64_t piece_rows = 32;
  constexpr std::int64_t piece_terms = 64;
  for (std::int64_t first = 0; first < c.rows; first += piece_rows) {
    const Part piece{c.row(first), std::min(piece_rows, c.rows - first), c.columns, c.stride};
    for (std::int64_t k = 0; k < b.rows; k += piece_terms) {
      const Factor left{a.values + first * a.row_stride + k * a.column_stride, a.row_stride, a.column_stride};
      const Part right{b.row(k), std::min(piece_terms, b.rows - k), b.columns, b.stride};
      if constexpr (Lanes == Tile::row_multiple) {  // with twice as many registers
        add_strips<Lanes, 4, 1>(piece, add_strips<Lanes, 4, 4>(piece, 0, left, right), left, right);
      } else {
        add_strips<Lanes, 4, 2>(piece, 0, left, right);
      }
    }
  }
}

}  // namespace lockstep::cpu
