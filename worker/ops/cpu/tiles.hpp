#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

// Arithmetic on matrices that fit the cache, inlined into each vectorised version of a kernel. A sentence's
// attention is thousands of such products, each of which takes less time than a call into LibTorch.
namespace lockstep::cpu {

/// A scratch matrix whose rows are padded with zeros to whole vectors.
class Tile {
 public:
  static constexpr std::int64_t row_multiple = 16;

  /// Makes it all zeros.
  void reset(std::int64_t rows, std::int64_t columns) {
    rows_ = rows;
    columns_ = columns;
    stride_ = (columns + row_multiple - 1) / row_multiple * row_multiple;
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

  std::int64_t rows() const { return rows_; }
  std::int64_t stride() const { return stride_; }
  float* row(std::int64_t i) { return values_.data() + i * stride_; }
  const float* row(std::int64_t i) const { return values_.data() + i * stride_; }

 private:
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

/// `Rows` rows of add_product(), summed in registers.
template <int Rows>
[[gnu::always_inline]] inline void add_product_rows(Tile& c, std::int64_t first, const Factor& a,
                                                    const Tile& b) {
  using Vector [[gnu::vector_size(32)]] = float;
  constexpr int lanes = sizeof(Vector) / sizeof(float);
  for (std::int64_t j = 0; j < c.stride(); j += Tile::row_multiple) {
    Vector sums[Rows][2];
    for (int i = 0; i < Rows; ++i) {
      std::memcpy(&sums[i][0], c.row(first + i) + j, sizeof(Vector));
      std::memcpy(&sums[i][1], c.row(first + i) + j + lanes, sizeof(Vector));
    }
    for (std::int64_t k = 0; k < b.rows(); ++k) {
      Vector low;
      Vector high;
      std::memcpy(&low, b.row(k) + j, sizeof(Vector));
      std::memcpy(&high, b.row(k) + j + lanes, sizeof(Vector));
      for (int i = 0; i < Rows; ++i) {
        const float left = a.values[(first + i) * a.row_stride + k * a.column_stride];
        sums[i][0] += left * low;
        sums[i][1] += left * high;
      }
    }
    for (int i = 0; i < Rows; ++i) {
      std::memcpy(c.row(first + i) + j, &sums[i][0], sizeof(Vector));
      std::memcpy(c.row(first + i) + j + lanes, &sums[i][1], sizeof(Vector));
    }
  }
}

/// c += a b.
[[gnu::always_inline]] inline void add_product(Tile& c, const Factor& a, const Tile& b) {
  constexpr int block = 4;
  std::int64_t row = 0;
  for (; row + block <= c.rows(); row += block) add_product_rows<block>(c, row, a, b);
  for (; row < c.rows(); ++row) add_product_rows<1>(c, row, a, b);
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

/// Replaces x by softmax(scale * x).
[[gnu::always_inline]] inline void softmax(float* x, std::int64_t count, float scale) {
  float largest = x[0];
#pragma omp simd reduction(max : largest)
  for (std::int64_t i = 0; i < count; ++i) largest = x[i] > largest ? x[i] : largest;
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
