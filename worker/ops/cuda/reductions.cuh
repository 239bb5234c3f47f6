#pragma once

#include "worker/ops/cuda/lanes.cuh"

// Every thread of the warp or the block must call these, and each gets the result.
namespace lockstep::cuda {

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

/// It passes over a NaN.
struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

struct Smallest {
  __device__ std::int64_t operator()(std::int64_t a, std::int64_t b) const { return a < b ? a : b; }
};

template <typename T, typename Combine>
__device__ __forceinline__ T over_warp(T value, Combine combine) {
#pragma unroll
  for (int distance = warp_size / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(~0U, value, distance));
  return value;
}

template <typename T, typename Combine>
__device__ __forceinline__ T over_block(T value, Combine combine) {
  __shared__ T of_warps[warp_size];
  value = over_warp(value, combine);
  if (blockDim.x == warp_size) return value;
  __syncthreads();  // all have read the last call's
  if (threadIdx.x % warp_size == 0) of_warps[threadIdx.x / warp_size] = value;
  __syncthreads();
  value = of_warps[0];
  for (unsigned warp = 1; warp < blockDim.x / warp_size; ++warp) value = combine(value, of_warps[warp]);
  return value;
}

/// What a softmax needs of some values: the largest, and the sum of e^(value - largest).
struct Normaliser {
  /// A value that is to be left out is minus infinity.
  __device__ __forceinline__ void add(const Pack& values) {
    float top = largest;
    for_pack([&](int i) { top = fmaxf(top, values[i]); });
    float sum = 0;
    for_pack([&](int i) { sum += fused::exp_nonpositive(values[i] - top); });
    total = total_for(top) + sum;
    largest = top;
  }

  __device__ float total_for(float top) const { return total * fused::exp_nonpositive(largest - top); }

  float largest = std::numeric_limits<float>::lowest();
  float total = 0;
};

inline constexpr float minus_infinity = -std::numeric_limits<float>::infinity();

}  // namespace lockstep::cuda
