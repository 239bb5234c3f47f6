#include "worker/ops/cached_attention.hpp"

#include <algorithm>
#include <cmath>

#include <ATen/ops/arange.h>

#include "worker/ops/kernels.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {

CachedRuns::CachedRuns(std::vector<std::int64_t> newest_slots, std::vector<std::int64_t> sample_lengths,
                       std::int64_t window, at::Device device)
    : last_slots(std::move(newest_slots)), lengths(std::move(sample_lengths)) {
  for (std::int64_t& length : lengths) length = window < 0 ? length : std::min(length, window + 1);
  const at::Tensor distances = at::arange(std::ranges::max(lengths), at::device(device).dtype(at::kLong));
  is_filler = distances.ge(upload(lengths, device).unsqueeze(1));
  slots = upload(last_slots, device).unsqueeze(1).sub(distances.mul(is_filler.logical_not()));
}

at::Tensor Kernels::attend_to_cache(const at::Tensor& query, const at::Tensor& cache, const CachedRuns& runs,
                                    std::int64_t heads, const std::vector<float>& slopes) const {
  const std::int64_t samples = query.size(0);
  const std::int64_t head_size = query.size(1) / heads;
  const std::int64_t longest = runs.slots.size(1);
  // Each is [samples, key-value heads, keys, head size].
  const std::vector<at::Tensor> halves = cache.index_select(0, runs.slots.flatten())
                                             .view({samples, longest, 2, -1, head_size})
                                             .permute({2, 0, 3, 1, 4})
                                             .unbind();
  const at::Tensor queries = query.view({samples, halves[0].size(1), -1, head_size});
  const at::Tensor scores = queries.mul(1 / std::sqrt(head_size)).matmul(halves[0].mT()).to(at::kFloat);
  if (!slopes.empty()) {
    scores.view({samples, heads, longest})
        .sub_(upload(slopes, query.device()).outer(at::arange(longest, scores.options())));
  }
  scores.masked_fill_(runs.is_filler.view({samples, 1, 1, longest}), -INFINITY);
  return scores.softmax(-1).to(query.scalar_type()).matmul(halves[1]).reshape(query.sizes());
}

}  // namespace lockstep
