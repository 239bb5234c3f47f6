#pragma once

#include <cstdint>

// The headers that fused kernels share are free of LibTorch, and compile for the host and for CUDA.
#ifdef __CUDACC__
#define LOCKSTEP_INLINE __host__ __device__ __forceinline__
#else
#define LOCKSTEP_INLINE [[gnu::always_inline]] inline
#endif

namespace lockstep::fused {

/// A tensor's elements on its device. It is null for an array that a problem lacks.
template <typename T>
struct Span {
  T* data = nullptr;
  std::int64_t size = 0;

  constexpr operator T*() const { return data; }
};

enum class Element { fp32, bf16, fp16 };

/// A Span whose element type the problem gives as an Element.
struct AnySpan {
  void* data = nullptr;
  std::int64_t size = 0;

  template <typename T>
  constexpr Span<T> as() const {
    return {static_cast<T*>(data), size};
  }
  constexpr explicit operator bool() const { return data != nullptr; }
};

}  // namespace lockstep::fused
