#include "worker/models/relative_positions.hpp"

#include <algorithm>

#include "worker/ops/attention.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

/// Half of the buckets are for later keys. From a distance of 8 on, each is wider by a factor of sqrt(2).
std::int64_t bucket_of(std::int64_t ahead) {
  constexpr std::int64_t half = RelativePositions::buckets / 2;
  constexpr std::int64_t exact = half / 2;
  std::int64_t bucket = std::min(std::abs(ahead), exact);
  while (bucket < half - 1 && ahead * ahead >= (exact * exact)
                                                   << std::max<std::int64_t>(bucket - exact + 1, 1))
    ++bucket;
  return ahead > 0 ? bucket + half : bucket;
}

}  // namespace

RelativePositions::RelativePositions(LayerFactory& factory) {
  const Architecture& a = factory.architecture();
  table_ = factory.table(a.names.prefix + a.names.relative_positions, buckets, factory.normal(), Role::body,
                         {}, a.heads);
}

at::Tensor RelativePositions::bias(const PackedTokens& tokens, const Pass& pass) const {
  const std::int64_t reach = bias_reach(tokens.offsets);
  std::vector<std::int64_t> rows(2 * reach + 1);
  for (std::int64_t ahead = -reach; std::int64_t& row : rows) row = bucket_of(ahead++);
  return embedding(std::array{table_.rows(upload(rows, tokens.ids.device()))}, pass).t();
}

}  // namespace lockstep
