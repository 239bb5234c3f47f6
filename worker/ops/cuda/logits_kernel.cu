#include "worker/ops/cuda/reductions.cuh"

namespace lockstep::cuda {
namespace {

constexpr int logit_threads = 512;

/// A block reads its row once. Each thread's sum follows the largest logit that it has seen so far.
template <typename T>
__global__ void __launch_bounds__(logit_threads) logits_forward(fused::LogitsForward call, bool aligned) {
  const fused::Logits& logits = call.logits;
  const std::int64_t row = blockIdx.x;
  const Span<T> values = logits.values.as<T>();
  Normaliser own;
  std::int64_t best = logits.columns;
  for (std::int64_t column = std::int64_t{threadIdx.x} * pack_size; column < logits.columns;
       column += std::int64_t{blockDim.x} * pack_size) {
    with_lane(column, logits.columns, aligned, [&](auto lane) {
      Pack x = lane.load(values, row * logits.stride);
      for_pack([&](int i) { x[i] = i < lane.count ? x[i] : minus_infinity; });
      const float before = own.largest;
      own.add(x);
      if (own.largest == before) return;
      for_pack([&](int i) {
        if (x[pack_size - 1 - i] == own.largest) best = column + pack_size - 1 - i;
      });
    });
  }
  const float largest = over_block(own.largest, Largest());
  const float total = over_block(own.total_for(largest), Sum());
  best = over_block(own.largest == largest ? best : logits.columns, Smallest());
  if (threadIdx.x != 0) return;
  const std::int64_t target = read(logits.targets, row);
  const bool is_column = target >= 0 && target < logits.columns;
  const float logit = is_column ? static_cast<float>(read(values, row * logits.stride + target)) : NAN;
  write(logits.normalisers, 2 * row, largest);
  write(logits.normalisers, 2 * row + 1, total);
  write(call.losses, row, fused::cross_entropy(logit, largest, total));
  write(call.hits, row, is_column && best == target ? 1.0F : 0.0F);
}

template <typename T>
__global__ void logits_backward(fused::LogitsBackward call, Tiling tiling, bool aligned) {
  const fused::Logits& logits = call.logits;
  with_lane(tiling.column(), logits.columns, aligned, [&](auto lane) {
    for (std::int64_t row = tiling.first_row(); row < tiling.end_row(); ++row) {
      Pack x = lane.load(logits.values.as<T>(), row * logits.stride);
      const float largest = read(logits.normalisers, 2 * row);
      const float gradient = read(call.of_losses, row);
      const float factor = gradient / read(logits.normalisers, 2 * row + 1);
      const std::int64_t target = read(logits.targets, row) - lane.column;
      for_pack([&](int i) {
        x[i] = fused::exp_nonpositive(x[i] - largest) * factor - (i == target ? gradient : 0);
      });
      lane.store(logits.values.as<T>(), row * logits.stride, x);
    }
  });
}

}  // namespace

void launch(const fused::LogitsForward& call) {
  const fused::Logits& logits = call.logits;
  const int threads =
      threads_for(std::min<std::int64_t>(divide_up(logits.columns, pack_size), logit_threads));
  with_type(logits.type, [&](auto type) {
    launch_kernel("logits_forward", logits_forward<decltype(type)>, logits.rows, threads, call,
                  are_aligned(logits.stride, logits.values));
  });
}

void launch(const fused::LogitsBackward& call) {
  const fused::Logits& logits = call.logits;
  const Tiling tiling(logits.rows, logits.columns, 4);
  with_type(logits.type, [&](auto type) {
    launch_kernel("logits_backward", logits_backward<decltype(type)>, tiling.blocks(), tiling.threads, call,
                  tiling, are_aligned(logits.stride, logits.values));
  });
}

}  // namespace lockstep::cuda
