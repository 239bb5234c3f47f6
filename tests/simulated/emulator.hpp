#pragma once

#include <cmath>
#include <cstring>
#include <functional>

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "worker/ops/fused/span.hpp"

// Runs CUDA kernels under g++, with a fiber for each thread. It comes before a kernel's source, in the place
// of CUDA's built-in names and of worker/ops/cuda/platform.cuh. A warp runs as far ahead of the others as the
// barriers let it, so a missing one changes the result. It knows nothing of memory ordering.

#pragma GCC diagnostic ignored "-Wunknown-pragmas"  // CUDA's `unroll`

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are CUDA's
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static

struct ThreadCoordinate {
  unsigned x = 0;
};
inline ThreadCoordinate threadIdx, blockIdx, blockDim;

void __syncthreads();
std::uint64_t exchange_in_warp(std::uint64_t bits, int distance);

template <typename T>
T __shfl_xor_sync(unsigned /*lanes*/, T value, int distance) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange_in_warp(bits, distance);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace lockstep::simulated {

/// Runs `thread` for each thread of each block, and counts the kernel with its memory traffic. It throws
/// c10::Error for a grid that CUDA would refuse, a bad access, or a barrier that not all threads reach.
void emulate(const char* name, std::int64_t blocks, int threads, const std::function<void()>& thread);

/// The host's address for `bytes` at `offset` in an array on the device. They must lie inside it, and be
/// aligned.
void* locate(const void* array, std::int64_t array_bytes, std::int64_t offset, std::int64_t bytes,
             bool writes);

template <typename Value, typename T>
void* locate(fused::Span<T> span, std::int64_t index, bool writes) {
  constexpr std::int64_t size = sizeof(T);
  return locate(span.data, span.size * size, index * size, sizeof(Value), writes);
}

}  // namespace lockstep::simulated

namespace lockstep::cuda {

using Bf16 = c10::BFloat16;
using Fp16 = c10::Half;

template <typename Value, typename T>
Value read_as(fused::Span<T> span, std::int64_t index, bool wanted = true) {
  return wanted ? *static_cast<const Value*>(simulated::locate<Value>(span, index, /*writes=*/false))
                : Value{};
}

template <typename Value, typename T>
void write(fused::Span<T> span, std::int64_t index, const Value& value) {
  *static_cast<Value*>(simulated::locate<Value>(span, index, /*writes=*/true)) = value;
}

/// As an H100 has for a kernel of 64 registers.
template <typename Kernel>
std::int64_t resident_blocks(Kernel /*kernel*/, int threads) {
  return std::int64_t{132} * (1024 / threads);
}

template <typename Kernel, typename... Arguments>
void launch_kernel(const char* name, Kernel kernel, std::int64_t blocks, int threads,
                   const Arguments&... arguments) {
  simulated::emulate(name, blocks, threads, [&] { kernel(arguments...); });
}

}  // namespace lockstep::cuda
