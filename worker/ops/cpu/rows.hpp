#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>

#include <ATen/Parallel.h>
#include <c10/core/CPUAllocator.h>

#include "common/rounding.hpp"
#include "worker/ops/cpu/vectorised.hpp"

// Threaded, vectorised loops over the rows of a matrix.
namespace lockstep::cpu {

/// Calls `work(row)`. `columns` tells how many rows make a thread's start pay.
template <typename Work>
void for_each_row(std::int64_t rows, std::int64_t columns, const Work& work) {
  at::parallel_for(0, rows, 1 + 16384 / columns, [&](std::int64_t begin, std::int64_t end) {
    vectorised([&](auto /*lanes*/) {
      for (std::int64_t row = begin; row < end; ++row) work(row);
    });
  });
}

/// Calls `work(row, sums)`, which adds to `sums` [totals, columns], and adds the sums over all rows to the
/// `totals` that are not null. That goes by fixed runs of rows, so the number of threads does not change it.
template <typename Work>
void sum_over_rows(std::int64_t rows, std::int64_t columns, std::initializer_list<float*> totals,
                   const Work& work) {
  constexpr std::int64_t run_rows = 32;
  const std::int64_t runs = divide_up(rows, run_rows);
  const std::int64_t width = std::ssize(totals) * columns;
  const c10::DataPtr memory = c10::GetCPUAllocator()->allocate(runs * width * sizeof(float));
  auto* const sums = static_cast<float*>(memory.get());
  for_each_row(runs, run_rows * columns, [&](std::int64_t run) {
    std::fill_n(sums + run * width, width, 0.0F);
    for (std::int64_t row = run * run_rows; row < std::min((run + 1) * run_rows, rows); ++row)
      work(row, sums + run * width);
  });
  if (runs == 0) return;
  vectorised([&](auto /*lanes*/) {
    for (std::int64_t run = 1; run < runs; ++run) {
      for (std::int64_t j = 0; j < width; ++j) sums[j] += sums[run * width + j];
    }
    for (const float* sum = sums; float* total : totals) {
      for (std::int64_t j = 0; total != nullptr && j < columns; ++j) total[j] += sum[j];
      sum += columns;
    }
  });
}

}  // namespace lockstep::cpu
