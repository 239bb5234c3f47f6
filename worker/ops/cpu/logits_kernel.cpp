#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/rows.hpp"
#include "worker/ops/cpu/softmax.hpp"

namespace lockstep::cpu {
namespace {

/// The largest logit is sought run by run, so that only one run is searched again for its column.
constexpr std::int64_t searched_run = 128;

inline void score_row(const fused::LogitsForward& call, std::int64_t row) {
  const std::int64_t count = call.logits.columns;
  const float* x = call.logits.values.as<float>() + row * call.logits.stride;
  float top = x[0];
  std::int64_t top_run = 0;
  for (std::int64_t first = 0; first < count; first += searched_run) {
    const float candidate = largest_of(x + first, std::min(searched_run, count - first));
    if (candidate > top) {
      top = candidate;
      top_run = first;
    }
  }
  double sum = 0;  // in fp32, the likeliest token would round away the unlikely ones
#pragma omp simd reduction(+ : sum)
  for (std::int64_t j = 0; j < count; ++j) sum += fused::exp_nonpositive(x[j] - top);
  const auto total = static_cast<float>(sum);
  const std::int64_t target = call.logits.targets[row];
  call.logits.normalisers[2 * row] = top;
  call.logits.normalisers[2 * row + 1] = total;
  call.losses[row] = fused::cross_entropy(target >= 0 && target < count ? x[target] : NAN, top, total);
  call.hits[row] = std::find(x + top_run, x + count, top) - x == target ? 1 : 0;
}

inline void differentiate_logits_row(const fused::LogitsBackward& call, std::int64_t row) {
  const std::int64_t count = call.logits.columns;
  float* x = call.logits.values.as<float>() + row * call.logits.stride;
  const float largest = call.logits.normalisers[2 * row];
  const float factor = call.of_losses[row] / call.logits.normalisers[2 * row + 1];
  for (std::int64_t j = 0; j < count; ++j) x[j] = fused::exp_nonpositive(x[j] - largest) * factor;
  const std::int64_t target = call.logits.targets[row];
  if (target >= 0 && target < count) x[target] -= call.of_losses[row];
}

}  // namespace

void run(const fused::LogitsForward& call) {
  for_each_row(call.logits.rows, call.logits.columns, [&](std::int64_t row) { score_row(call, row); });
}

void run(const fused::LogitsBackward& call) {
  for_each_row(call.logits.rows, call.logits.columns,
               [&](std::int64_t row) { differentiate_logits_row(call, row); });
}

}  // namespace lockstep::cpu
