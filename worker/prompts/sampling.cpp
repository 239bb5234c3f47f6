#include "worker/prompts/sampling.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "worker/prompts/saved_template.hpp"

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

/// `weights` are 1 for the likeliest token.
void drop_unlikely(std::vector<double>& weights, const Sampling& sampling) {
  const auto drop_below = [&](double least) {
    std::ranges::replace_if(weights, [&](double weight) { return weight < least; }, 0);
  };
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(weights)) {
    std::vector<double> ranked = weights;
    std::ranges::nth_element(ranked, ranked.begin() + sampling.top_k - 1, std::greater{});
    drop_below(ranked[sampling.top_k - 1]);
  }
  if (sampling.top_p < 1) drop_below(least_kept(weights, sampling.top_p));
  if (sampling.min_p > 0) drop_below(sampling.min_p);
}

void refuse_other_settings(const nlohmann::json& stored) {
  const nlohmann::json harmless{{"typical_p", 1},
                                {"epsilon_cutoff", 0},
                                {"eta_cutoff", 0},
                                {"top_h", nullptr},
                                {"num_beams", 1},
                                {"no_repeat_ngram_size", 0},
                                {"min_new_tokens", 0},
                                {"min_length", 0},
                                {"suppress_tokens", nullptr},
                                {"bad_words_ids", nullptr},
                                {"sequence_bias", nullptr},
                                {"begin_suppress_tokens", nullptr},
                                {"forced_bos_token_id", nullptr},
                                {"forced_eos_token_id", nullptr},
                                {"stop_strings", nullptr},
                                {"guidance_scale", 1},
                                {"exponential_decay_length_penalty", nullptr}};
  for (const auto& [key, usual] : harmless.items()) {
    if (const nlohmann::json value = stored.value(key, nlohmann::json()); !value.empty() && value != usual)
      throw InputError(
          "the model's {} sets {}, with which Lockstep cannot sample; remove that key, or decode greedily",
          generation_config, key);
  }
}

}  // namespace

Sampling settle_sampling(const GenerationConfig& config, const FileSet& files) {
  if (config.temperature ? *config.temperature == 0 : !config.do_sample)
    return {config.repetition_penalty.value_or(1)};
  const auto file = files.find(generation_config);
  const auto stored = nlohmann::json::parse(file == files.end() ? "{}" : file->second, nullptr, false);
  if (!stored.is_object()) throw InputError("the model's {} is not a JSON object", generation_config);
  refuse_other_settings(stored);
  const auto setting = [&](const auto& given, const char* key, double usual, double least,
                           double most) -> double {
    const nlohmann::json value = stored.value(key, nlohmann::json());
    if (given || value.is_null()) return given ? static_cast<double>(*given) : usual;
    if (!value.is_number() || value < least || value > most)
      throw InputError("the model's {} has {} for {}; give that key yourself", generation_config,
                       value.dump(), key);
    return value;
  };
  return {setting(config.repetition_penalty, "repetition_penalty", 1, 1e-3, 1e3),
          setting(config.temperature, "temperature", 1, 0, 1e12),
          std::llround(setting(config.top_k, "top_k", 0, -1, 1e12)), setting(config.top_p, "top_p", 1, 0, 1),
          setting(config.min_p, "min_p", 0, 0, 1)};
}

std::int32_t choose_token(std::span<const float> logits, std::span<const std::int32_t> text,
                          const Sampling& sampling, std::uint64_t key) {
  std::vector<float> penalised;
  if (const auto penalty = static_cast<float>(sampling.repetition_penalty); penalty != 1) {
    penalised.assign(logits.begin(), logits.end());
    for (const std::int32_t id : text)
      penalised.at(id) = logits[id] < 0 ? logits[id] * penalty : logits[id] / penalty;
    logits = penalised;
  }
  const auto best = static_cast<std::int32_t>(std::ranges::max_element(logits) - logits.begin());
  if (sampling.temperature == 0) return best;
  std::vector<double> weights(logits.size());
  std::ranges::transform(logits, weights.begin(), [&](double logit) {
    return std::exp((logit - logits[best]) / sampling.temperature);
  });
  drop_unlikely(weights, sampling);
  // In the order of the ids, which rounding cannot change as it could an order by weight.
  double left = std::ldexp(static_cast<double>(key >> 11), -53) * sum(weights);
  for (std::int32_t id = 0; id < std::ssize(weights); ++id) {
    left -= weights[id];
    if (left < 0) return id;
  }
  return best;
}

}  // namespace lockstep::prompts
