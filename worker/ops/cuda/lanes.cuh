#pragma once

#include <algorithm>

#ifdef __CUDACC__
#include "worker/ops/cuda/platform.cuh"
#endif

#include "common/rounding.hpp"
#include "worker/ops/cuda/launches.hpp"
#include "worker/ops/fused/elements.hpp"

// How a thread reads and writes its eight columns, and how threads share a matrix.
namespace lockstep::cuda {

inline constexpr int warp_size = 32;
inline constexpr int pack_size = 8;

/// One thread for each pack, rounded up to whole warps.
constexpr int threads_for(std::int64_t packs) { return static_cast<int>(round_up(packs, warp_size)); }

struct Pack {
  __device__ float& operator[](int i) { return at[i]; }
  __device__ float operator[](int i) const { return at[i]; }

  float at[pack_size];
};

/// Calls `work(i)` for each element of a Pack, unrolled, so that packs stay in registers.
template <typename Work>
__device__ __forceinline__ void for_pack(const Work& work) {
#pragma unroll
  for (int i = 0; i < pack_size; ++i) work(i);
}

__device__ __forceinline__ void operator+=(Pack& total, const Pack& more) {
  for_pack([&](int i) { total[i] += more[i]; });
}

template <typename T>
__device__ __forceinline__ T read(Span<T> span, std::int64_t index) {
  return read_as<T>(span, index);
}

/// A thread's columns. If they are `Whole`, they are 8 or none and it moves them 16 bytes at a time.
template <bool Whole>
struct Lane {
  __device__ Lane(std::int64_t first, std::int64_t columns)
      : column(first), count(static_cast<int>(std::clamp<std::int64_t>(columns - first, 0, 8))) {}

  /// From the row that starts at `row`. What the lane or the problem lacks is 0.
  template <typename T>
  __device__ __forceinline__ Pack load(Span<T> span, std::int64_t row) const {
    Pack pack{};
    const bool exists = span.data != nullptr && count > 0;
    if constexpr (Whole) {
#pragma unroll
      for (int first = 0; first < pack_size; first += Bytes16<T>::size) {
        // Converted outside the branch, in which the thread would wait before it could ask for the next
        // array.
        const auto bytes = read_as<Bytes16<T>>(span, row + column + first, exists);
#pragma unroll
        for (int i = 0; i < Bytes16<T>::size; ++i) pack[first + i] = static_cast<float>(bytes.at[i]);
      }
    } else {
      for_pack([&](int i) {
        pack[i] = static_cast<float>(read_as<T>(span, row + column + i, exists && i < count));
      });
    }
    return pack;
  }

  /// Unless the span is null.
  template <typename T>
  __device__ __forceinline__ void store(Span<T> span, std::int64_t row, const Pack& pack) const {
    if (span.data == nullptr || count == 0) return;
    if constexpr (Whole) {
#pragma unroll
      for (int first = 0; first < pack_size; first += Bytes16<T>::size) {
        Bytes16<T> bytes;
#pragma unroll
        for (int i = 0; i < Bytes16<T>::size; ++i) bytes.at[i] = static_cast<T>(pack[first + i]);
        write(span, row + column + first, bytes);
      }
    } else {
      for_pack([&](int i) {
        if (i < count) write(span, row + column + i, static_cast<T>(pack[i]));
      });
    }
  }

  __device__ __forceinline__ void add_to(Span<float> span, std::int64_t row, const Pack& more) const {
    Pack total = load(span, row);
    total += more;
    store(span, row, total);
  }

  std::int64_t column;
  int count;

 private:
  template <typename T>
  struct alignas(16) Bytes16 {
    static constexpr int size = 16 / sizeof(T);
    T at[size];
  };
};

/// Whether rows at that stride, in all these spans, begin at multiples of 16 bytes.
template <typename... Spans>
bool are_aligned(std::int64_t stride, const Spans&... spans) {
  return stride % pack_size == 0 && ((reinterpret_cast<std::uintptr_t>(spans.data) % 16 == 0) && ...);
}

/// Calls `work(lane)` if the lane has columns. Threads may part ways here, so `work` must not wait for
/// others.
template <typename Work>
__device__ __forceinline__ void with_lane(std::int64_t column, std::int64_t columns, bool aligned,
                                          const Work& work) {
  if (aligned && column + pack_size <= columns) {
    work(Lane<true>(column, column + pack_size));
  } else if (column < columns) {
    work(Lane<false>(column, columns));
  }
}

/// The same bytes, for a thread to take a pack's codes at once. They must begin at a multiple of its size.
template <typename Word>
Span<Word> as_words(Span<std::uint8_t> bytes) {
  return {reinterpret_cast<Word*>(bytes.data), bytes.size / std::int64_t{sizeof(Word)}};
}

/// Calls `work(T())` with the element's type.
template <typename Work>
void with_type(Element type, const Work& work) {
  if (type == Element::bf16) return work(Bf16());
  if (type == Element::fp16) return work(Fp16());
  work(float());
}

/// Gives each block a tile of a matrix's columns, in a run of its rows. A thread has `items` lanes of it.
struct Tiling {
  Tiling(std::int64_t all_rows, std::int64_t all_columns, std::int64_t run_rows, int most_threads = 256,
         int items = 1)
      : rows(all_rows),
        run(run_rows),
        tiles(static_cast<unsigned>(divide_up(all_columns, std::int64_t{pack_size} * most_threads * items))),
        threads(threads_for(divide_up(all_columns, std::int64_t{pack_size} * tiles * items))) {}

  /// Lengthens the runs until the GPU holds all blocks at once. Then a sum over the rows has few parts.
  template <typename Kernel>
  void fill_once(Kernel kernel) {
    constexpr std::int64_t shortest = 4;
    run = std::max(shortest,
                   divide_up(rows, std::max<std::int64_t>(resident_blocks(kernel, threads) / tiles, 1)));
  }

  constexpr std::int64_t runs() const { return divide_up(rows, run); }
  std::int64_t blocks() const { return runs() * tiles; }

  __device__ std::int64_t run_index() const { return blockIdx.x / tiles; }
  __device__ std::int64_t first_row() const { return run_index() * run; }
  __device__ std::int64_t end_row() const { return std::min(first_row() + run, rows); }
  __device__ std::int64_t column(int item = 0) const {
    return ((std::int64_t{item} * tiles + blockIdx.x % tiles) * threads + threadIdx.x) * pack_size;
  }

  std::int64_t rows;
  std::int64_t run;
  unsigned tiles;
  int threads;
};

/// This thread's number among all of the grid.
__device__ __forceinline__ std::int64_t thread_index() {
  return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

}  // namespace lockstep::cuda
