#include "worker/models/token_pooling.hpp"

#include <cmath>

#include <ATen/ops/cat.h>

#include "worker/ops/upload.hpp"

namespace lockstep {

at::Tensor TokenPooler::only_token(TokenPooling mode) const {
  if (mode != TokenPooling::cls && mode != TokenPooling::last && mode != TokenPooling::separator) return {};
  std::vector<std::int64_t> indices(samples());
  for (std::size_t sample = 0; sample < samples(); ++sample) {
    const std::int64_t position = mode == TokenPooling::cls    ? skipped(sample)
                                  : mode == TokenPooling::last ? length(sample) - 1
                                                               : separators_.at(sample);
    indices[sample] = tokens_.offsets[sample] + position;
  }
  return upload(indices, tokens_.ids.device());
}

at::Tensor TokenPooler::reduce(const at::Tensor& hidden, Reduction reduction, const Kernels& kernels) const {
  if (skipped_.empty()) return kernels.pool(hidden, tokens_, reduction);
  PackedTokens kept = tokens_;  // of which pooling reads only the offsets
  std::vector<std::int64_t> indices;
  for (std::size_t sample = 0; sample < samples(); ++sample) {
    for (std::int64_t position = skipped(sample); position < length(sample); ++position)
      indices.push_back(tokens_.offsets[sample] + position);
    kept.offsets[sample + 1] = std::ssize(indices);
  }
  kept.device_offsets =
      upload(std::vector<std::int32_t>(kept.offsets.begin(), kept.offsets.end()), hidden.device());
  return kernels.pool(hidden.index_select(0, upload(indices, hidden.device())), kept, reduction);
}

at::Tensor TokenPooler::pool_once(const at::Tensor& hidden, TokenPooling mode, const Kernels& kernels) const {
  if (const at::Tensor token = only_token(mode); token.defined()) return hidden.index_select(0, token);
  if (mode == TokenPooling::max) return reduce(hidden, Reduction::max, kernels);
  if (mode == TokenPooling::mean) return reduce(hidden, Reduction::mean, kernels);

  // The other two are a mean times a factor. A weighted token counts as much as its position, from 1.
  const bool is_weighted = mode == TokenPooling::weighted_mean;
  std::vector<float> factors(samples());
  for (std::size_t sample = 0; sample < samples(); ++sample) {
    factors[sample] = is_weighted ? 2 / static_cast<float>(skipped(sample) + 1 + length(sample))
                                  : std::sqrt(static_cast<float>(length(sample) - skipped(sample)));
  }
  const at::Tensor terms = is_weighted ? hidden.mul(tokens_.positions.add(1).unsqueeze(1)) : hidden;
  return reduce(terms, Reduction::mean, kernels).mul(upload(factors, hidden.device()).unsqueeze(1));
}

at::Tensor TokenPooler::pool(const at::Tensor& hidden, std::span<const TokenPooling> modes,
                             const Kernels& kernels) const {
  std::vector<at::Tensor> parts;
  for (const TokenPooling mode : modes) parts.push_back(pool_once(hidden, mode, kernels));
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

}  // namespace lockstep
