#include <algorithm>
#include <cstring>
#include <limits>
#include <vector>

#include <ATen/Parallel.h>
#include <boost/align/aligned_allocator.hpp>

#include "common/rounding.hpp"
#include "worker/ops/cpu/product.hpp"
#include "worker/ops/cpu/vectorised.hpp"

namespace lockstep::cpu {
namespace {

/// A patch of the result has this many rows, and is summed in registers.
constexpr std::int64_t patch_rows = 6;
/// A block of the left factor stays in the second-level cache, or near it.
constexpr std::int64_t most_block_rows = 480;
constexpr std::int64_t most_block_terms = 384;
constexpr std::int64_t line_floats = 16;
/// Between a block's rows. It is an odd number of cache lines, so that they do not evict each other.
constexpr std::int64_t block_stride = most_block_terms + line_floats;
constexpr std::int64_t widest_patch = 64;

/// The size of equal parts of `count`, which is a multiple of `unit`.
constexpr std::int64_t part_size(std::int64_t count, std::int64_t parts, std::int64_t unit) {
  return round_up(divide_up(count, parts), unit);
}

/// One thread's copies of a block of the left factor, and of a strip of the right one.
struct Packed {
  using Floats = std::vector<float, boost::alignment::aligned_allocator<float, line_floats * sizeof(float)>>;
  Floats block = Floats(most_block_rows * block_stride);
  Floats strip = Floats(most_block_terms * widest_patch);
};

Packed& own_packed() {
  thread_local Packed packed;
  return packed;
}

/// At most that many rows and columns of a problem.
ProductProblem part_of(ProductProblem p, std::int64_t row, std::int64_t rows, std::int64_t column,
                       std::int64_t columns) {
  p.left.values = p.left.at(row, 0);
  p.right.values = p.right.at(0, column);
  p.result += row * p.result_stride + column;
  if (p.start != nullptr) p.start += row * p.start_stride + column;
  p.rows = std::min(rows, p.rows - row);
  p.columns = std::min(columns, p.columns - column);
  return p;
}

/// Copies the left factor without transposing it. If its terms lie side by side, it goes row by row, and else
/// as [patch, term, row of the patch]. The last patch is filled up with zeros.
template <bool ByRow>
inline void pack_block(const ProductProblem& p, float* block) {
  const std::int64_t whole = p.rows / patch_rows * patch_rows;
  if (whole < p.rows) std::fill_n(block + whole * block_stride, patch_rows * block_stride, 0.0F);
  if constexpr (ByRow) {
    for (std::int64_t i = 0; i < p.rows; ++i) std::copy_n(p.left.at(i, 0), p.terms, block + i * block_stride);
  } else {
    for (std::int64_t k = 0; k < p.terms; ++k) {
      const float* source = p.left.at(0, k);
      float* target = block + k * patch_rows;
      for (std::int64_t i = 0; i < whole; i += patch_rows) {
        __builtin_prefetch(source + i + 4 * p.left.column_stride);
        std::memcpy(target + i * block_stride, source + i, patch_rows * sizeof(float));
      }
      for (std::int64_t i = whole; i < p.rows; ++i) target[whole * block_stride + i - whole] = source[i];
    }
  }
}

inline void transpose_4_by_4(const float* source, std::int64_t source_stride, float* target,
                             std::int64_t target_stride) {
  using Four = Register<4>::Type;
  Four in[4];
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) std::memcpy(&in[i], source + i * source_stride, sizeof(Four));
  const Four pairs[4] = {
      __builtin_shufflevector(in[0], in[1], 0, 4, 1, 5), __builtin_shufflevector(in[2], in[3], 0, 4, 1, 5),
      __builtin_shufflevector(in[0], in[1], 2, 6, 3, 7), __builtin_shufflevector(in[2], in[3], 2, 6, 3, 7)};
#pragma GCC unroll 2
  for (int i = 0; i < 4; i += 2) {
    const Four even = __builtin_shufflevector(pairs[i], pairs[i + 1], 0, 1, 4, 5);
    const Four odd = __builtin_shufflevector(pairs[i], pairs[i + 1], 2, 3, 6, 7);
    std::memcpy(target + i * target_stride, &even, sizeof(Four));
    std::memcpy(target + (i + 1) * target_stride, &odd, sizeof(Four));
  }
}

/// Copies the right factor, of at most `Width` columns, as [term, Width], filled up with zeros.
template <std::int64_t Width>
inline void pack_strip(const ProductProblem& p, float* strip) {
  std::int64_t done = 0;
  if (p.columns == Width && p.right.column_stride == 1) {
    for (; done < p.terms; ++done)
      std::memcpy(strip + done * Width, p.right.at(done, 0), Width * sizeof(float));
  } else if (p.columns == Width) {
    done = p.terms / 4 * 4;
    for (std::int64_t j = 0; j < Width; j += 4) {
      for (std::int64_t k = 0; k < done; k += 4)
        transpose_4_by_4(p.right.at(k, j), p.right.column_stride, strip + k * Width + j, Width);
    }
  }
  for (std::int64_t k = done; k < p.terms; ++k) {
    for (std::int64_t j = 0; j < Width; ++j) strip[k * Width + j] = j < p.columns ? *p.right.at(k, j) : 0;
  }
}

/// Brings a strip of the right factor into the second-level cache, a few lines at a time.
class StripFetcher {
 public:
  /// It is done after that many `calls`.
  StripFetcher(const ProductProblem& p, std::int64_t calls)
      : run_(p.right.values),
        stride_(p.right.column_stride == 1 ? p.right.row_stride : p.right.column_stride),
        runs_(p.right.column_stride == 1 ? p.terms : p.columns),
        length_(p.right.column_stride == 1 ? p.columns : p.terms),
        lines_(divide_up(runs_ * divide_up(length_, line_floats), calls)) {}

  void operator()() {
    for (std::int64_t line = 0; line < lines_ && runs_ > 0; ++line) {
      __builtin_prefetch(run_ + offset_, 0, 2);
      offset_ += line_floats;
      if (offset_ < length_) continue;
      offset_ = 0;
      if (--runs_ > 0) run_ += stride_;
    }
  }

 private:
  const float* run_;
  std::int64_t stride_, runs_, length_, lines_, offset_ = 0;
};

/// One patch of the result, from packed factors.
template <int Lanes, int Vectors, bool ByRow>
inline void multiply_patch(const ProductProblem& p, const float* left, const float* strip) {
  using Vector = typename Register<Lanes>::Type;
  constexpr std::int64_t lanes = Lanes;
  constexpr std::int64_t width = lanes * Vectors;
  for (std::int64_t i = 0; i < p.rows; ++i) {
    for (std::int64_t j = 0; j < width; j += line_floats)
      __builtin_prefetch(p.result + i * p.result_stride + j, 1);
  }
  Vector sums[patch_rows][Vectors] = {};
#pragma GCC unroll 4
  for (std::int64_t k = 0; k < p.terms; ++k) {
    Vector right[Vectors];
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) std::memcpy(&right[v], strip + k * width + v * lanes, sizeof(Vector));
#pragma GCC unroll 6
    for (int i = 0; i < patch_rows; ++i) {
      const float factor = ByRow ? left[i * block_stride + k] : left[k * patch_rows + i];
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) sums[i][v] += factor * right[v];
    }
  }
  const bool is_whole = p.rows == patch_rows && p.columns == width;
  float edge[patch_rows * width];
  float* const target = is_whole ? p.result : edge;
  const std::int64_t stride = is_whole ? p.result_stride : width;
#pragma GCC unroll 6
  for (int i = 0; i < patch_rows; ++i) {
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      Vector start{};
      if (is_whole && p.start != nullptr)
        std::memcpy(&start, p.start + i * p.start_stride + v * lanes, sizeof(Vector));
      start += sums[i][v];
      std::memcpy(target + i * stride + v * lanes, &start, sizeof(Vector));
    }
  }
  for (std::int64_t i = 0; !is_whole && i < p.rows; ++i) {
    for (std::int64_t j = 0; j < p.columns; ++j) {
      p.result[i * p.result_stride + j] =
          (p.start != nullptr ? p.start[i * p.start_stride + j] : 0) + edge[i * width + j];
    }
  }
}

/// A problem whose left factor is one block.
template <int Lanes, bool ByRow>
inline void multiply_block(const ProductProblem& p, Packed& packed) {
  constexpr int vectors = Lanes == 16 ? 4 : 2;  // AVX-512 has twice as many registers
  constexpr std::int64_t width = std::int64_t{Lanes} * vectors;
  pack_block<ByRow>(p, packed.block.data());
  for (std::int64_t column = 0; column < p.columns; column += width) {
    const ProductProblem strip = part_of(p, 0, p.rows, column, width);
    pack_strip<width>(strip, packed.strip.data());
    StripFetcher fetch_next(column + width < p.columns ? part_of(p, 0, p.rows, column + width, width) : strip,
                            divide_up(p.rows, patch_rows));
    for (std::int64_t row = 0; row < p.rows; row += patch_rows) {
      fetch_next();
      multiply_patch<Lanes, vectors, ByRow>(part_of(strip, row, patch_rows, 0, width),
                                            packed.block.data() + row * block_stride, packed.strip.data());
    }
  }
}

template <int Lanes>
inline void multiply_on_this_thread(const ProductProblem& p, Packed& packed) {
  const std::int64_t rows = part_size(p.rows, divide_up(p.rows, most_block_rows), patch_rows);
  const std::int64_t terms = part_size(p.terms, divide_up(p.terms, most_block_terms), line_floats);
  for (std::int64_t row = 0; row < p.rows; row += rows) {
    for (std::int64_t term = 0; term < p.terms; term += terms) {
      ProductProblem block = part_of(p, row, rows, 0, p.columns);
      block.left.values = block.left.at(0, term);
      block.right.values = block.right.at(term, 0);
      block.terms = std::min(terms, p.terms - term);
      if (term > 0) {
        block.start = block.result;
        block.start_stride = block.result_stride;
      }
      p.left.column_stride == 1 ? multiply_block<Lanes, true>(block, packed)
                                : multiply_block<Lanes, false>(block, packed);
    }
  }
}

/// Into how many bands of rows the threads cut the result, so that each copies the least of the factors.
std::int64_t count_bands(const ProductProblem& p, std::int64_t threads) {
  std::int64_t best = 1;
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (std::int64_t bands = 1; bands <= threads; ++bands) {
    const std::int64_t rows = divide_up(p.rows, bands);
    const std::int64_t copied =
        rows + divide_up(p.columns, threads / bands) * divide_up(rows, most_block_rows);
    if (threads % bands != 0 || copied >= least) continue;
    best = bands;
    least = copied;
  }
  return best;
}

}  // namespace

void multiply_matrices(const ProductProblem& problem) {
  constexpr std::int64_t least_work = 1 << 18;  // multiplications that pay for a thread's start
  const std::int64_t threads = std::min<std::int64_t>(
      at::get_num_threads(), 1 + problem.rows * problem.columns * problem.terms / least_work);
  const std::int64_t bands = count_bands(problem, threads);
  const std::int64_t rows = part_size(problem.rows, bands, patch_rows);
  const std::int64_t columns = part_size(problem.columns, threads / bands, line_floats);
  at::parallel_for(0, threads, 1, [&](std::int64_t begin, std::int64_t end) {
    Packed& packed = own_packed();
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t row = task % bands * rows;
      const std::int64_t column = task / bands * columns;
      if (row >= problem.rows || column >= problem.columns) continue;
      const ProductProblem own = part_of(problem, row, rows, column, columns);
      vectorised([&](auto lanes) { multiply_on_this_thread<lanes()>(own, packed); });
    }
  });
}

void multiply_as_with_avx512(const ProductProblem& problem) {
  multiply_on_this_thread<16>(problem, own_packed());
}

}  // namespace lockstep::cpu
