#include "worker/prompts/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace lockstep::prompts {
namespace {

double sum(const std::vector<double>& weights) {
  return std::accumulate(weights.begin(), weights.end(), 0.0);
}

double least_kept(std::vector<double> weights, double share) {
  double missing = share * sum(weights);
  std::ranges::make_heap(weights);
  while (weights.size() > 1 && (missing -= weights.front()) > 0) {
    std::ranges::pop_heap(weights);
    weights.pop_back();
  }
  return weights.front();
}

}  // namespace

std::int32_t choose_token(std::span<const float> logits, const GenerationConfig& config, std::uint64_t key) {
  const auto best = static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin());
  if (config.temperature == 0) return best;
  std::vector<double> weights(logits.size());
  std::ranges::transform(logits, weights.begin(),
                         [&](double logit) { return std::exp((logit - logits[best]) / config.temperature); });
  if (config.top_p < 1) {
    const double least = least_kept(weights, config.top_p);
    std::ranges::replace_if(weights, [&](double weight) { return weight < least; }, 0);
  }
  // In the order of the ids, which rounding cannot change as it could an order by weight.
  double left = std::ldexp(static_cast<double>(key >> 11), -53) * sum(weights);
  for (std::int32_t id = 0; id < std::ssize(weights); ++id) {
    left -= weights[id];
    if (left < 0) return id;
  }
  return best;
}

}  // namespace lockstep::prompts
