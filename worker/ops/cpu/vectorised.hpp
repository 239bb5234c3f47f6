#pragma once

#include <type_traits>

// One source for each kernel, compiled for each instruction set. No file needs flags that would let wide
// instructions leak into the inline functions that it shares with the others.
namespace lockstep::cpu {

/// How many floats a vector register holds.
template <int Count>
using Lanes = std::integral_constant<int, Count>;

template <int Lanes>
struct Register {
  using Type [[gnu::vector_size(Lanes * sizeof(float))]] = float;
};

/// 16 with AVX-512, 8 with AVX2, and else 4. It follows LibTorch's choice, and so ATEN_CPU_CAPABILITY.
int vector_lanes();

template <typename Work>
[[gnu::flatten]] void run_portably(const Work& work) {
  work(Lanes<4>());
}

#if defined(__x86_64__)
template <typename Work>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_with_avx2(const Work& work) {
  work(Lanes<8>());
}

template <typename Work>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma")]] void run_with_avx512(
    const Work& work) {
  work(Lanes<16>());
}
#endif

/// Calls `work(lanes)`, inlined with all that it calls into a function for this processor's vectors.
template <typename Work>
void vectorised(const Work& work) {
#if defined(__x86_64__)
  if (vector_lanes() == 16) return run_with_avx512(work);
  if (vector_lanes() == 8) return run_with_avx2(work);
#endif
  run_portably(work);
}

}  // namespace lockstep::cpu
