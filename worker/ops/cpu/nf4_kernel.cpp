#include <array>
#include <cmath>

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/fused/nf4.hpp"

namespace lockstep::cpu {
namespace {

using fused::nf4_block;
using fused::nf4_levels;

constexpr std::array<float, nf4_levels> nf4_table = [] {
  std::array<float, nf4_levels> levels{};
  for (int code = 0; code < nf4_levels; ++code) levels[code] = fused::nf4_level(code);
  return levels;
}();

template <typename Original>
void decode_nf4_from(const fused::Nf4Problem& problem) {
  for_each_row(problem.scales.size, nf4_block, [=](std::int64_t block) {
    const float scale = problem.scales[block];
    float levels[nf4_levels];
    for (int code = 0; code < nf4_levels; ++code)
      levels[code] = static_cast<float>(static_cast<Original>(nf4_table[code] * scale));
    const std::uint8_t* const codes = problem.codes + block * nf4_block / 2;
    float* const values = problem.output.as<float>() + block * nf4_block;
    for (std::int64_t pair = 0; pair < nf4_block / 2; ++pair) {
      const unsigned both = codes[pair];
      values[2 * pair] = levels[both >> 4];
      values[2 * pair + 1] = levels[both & 15];
    }
  });
}

}  // namespace

void run(const fused::Nf4Problem& problem) {
  if (problem.rounded_to == fused::Element::bf16) return decode_nf4_from<c10::BFloat16>(problem);
  if (problem.rounded_to == fused::Element::fp16) return decode_nf4_from<c10::Half>(problem);
  decode_nf4_from<float>(problem);
}

void encode_nf4(fused::Span<float> values, std::uint8_t* codes, float* scales) {
  for_each_row((values.size + nf4_block - 1) / nf4_block, nf4_block, [=](std::int64_t block) {
    float own[nf4_block] = {};
    const std::int64_t first = block * nf4_block;
    std::copy_n(values + first, std::min<std::int64_t>(nf4_block, values.size - first), own);
    float largest = 0;
    float poison = 0;  // NaN if any value is not finite, which a maximum may pass over
#pragma omp simd reduction(max : largest) reduction(+ : poison)
    for (const float value : own) {
      largest = std::max(largest, std::abs(value));
      poison += value * 0;
    }
    scales[block] = largest + poison;
    const float inverse = 1 / std::max(largest, 1e-38F);
    int nearest[nf4_block];
#pragma omp simd
    for (int i = 0; i < nf4_block; ++i) {
      const float share = own[i] * inverse;
      int code = 0;
      for (int level = 1; level < nf4_levels; ++level)
        code += share > (nf4_table[level - 1] + nf4_table[level]) / 2 ? 1 : 0;
      nearest[i] = code;
    }
    for (std::int64_t pair = 0; pair < nf4_block / 2; ++pair)
      codes[first / 2 + pair] = static_cast<std::uint8_t>(nearest[2 * pair] << 4 | nearest[2 * pair + 1]);
  });
}

}  // namespace lockstep::cpu
