#include "worker/ops/cpu/vectorised.hpp"

#include <ATen/Version.h>

namespace lockstep::cpu {

int vector_lanes() {
  static const int lanes = [] {
    const std::string capability = at::get_cpu_capability();
    if (capability == "AVX512") return 16;
    return capability == "AVX2" ? 8 : 4;
  }();
  return lanes;
}

}  // namespace lockstep::cpu
