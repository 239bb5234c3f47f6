#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "worker/ops/fused/span.hpp"

// All that the kernels need of CUDA beyond its built-in names. The tests' emulator has the same for g++.
namespace lockstep::cuda {

struct Bf16 {
  Bf16() = default;
  __device__ explicit Bf16(float value) : bits(__bfloat16_as_ushort(__float2bfloat16_rn(value))) {}
  __device__ explicit operator float() const { return __uint_as_float(std::uint32_t{bits} << 16); }

  std::uint16_t bits;
};

struct Fp16 {
  Fp16() = default;
  __device__ explicit Fp16(float value) : bits(__half_as_ushort(__float2half_rn(value))) {}
  __device__ explicit operator float() const { return __half2float(__ushort_as_half(bits)); }

  std::uint16_t bits;
};

/// The elements from `index` on, as one `Value` of up to 16 bytes, or zeros if they are not `wanted`. Kernels
/// touch memory in no other way.
template <typename Value, typename T>
__device__ __forceinline__ Value read_as(fused::Span<T> span, std::int64_t index, bool wanted = true) {
  if constexpr (sizeof(Value) == sizeof(uint4)) {
    const uint4 bytes = wanted ? *reinterpret_cast<const uint4*>(span.data + index) : uint4{};
    Value value;
    memcpy(&value, &bytes, sizeof value);
    return value;
  } else {
    return wanted ? span.data[index] : Value{};
  }
}

template <typename Value, typename T>
__device__ __forceinline__ void write(fused::Span<T> span, std::int64_t index, const Value& value) {
  if constexpr (sizeof(Value) == sizeof(uint4)) {
    uint4 bytes;
    memcpy(&bytes, &value, sizeof value);
    __stwb(reinterpret_cast<uint4*>(span.data + index), bytes);  // nvcc would split a plain store in four
  } else {
    span.data[index] = value;
  }
}

// In runtime.cpp.
cudaStream_t current_stream();
/// Throws if the launch of that kernel has failed.
void check_launch(const char* name);
unsigned checked_grid(const char* name, std::int64_t blocks);
/// How many blocks of a kernel the GPU runs at once.
std::int64_t count_resident_blocks(const void* kernel, int threads);

template <typename... Parameters>
std::int64_t resident_blocks(void (*kernel)(Parameters...), int threads) {
  return count_resident_blocks(reinterpret_cast<const void*>(kernel), threads);
}

template <typename... Parameters, typename... Arguments>
void launch_kernel(const char* name, void (*kernel)(Parameters...), std::int64_t blocks, int threads,
                   const Arguments&... arguments) {
  kernel<<<checked_grid(name, blocks), threads, 0, current_stream()>>>(arguments...);
  check_launch(name);
}

}  // namespace lockstep::cuda
