#pragma once

#include <cstdint>
#include <span>

#include "common/config/tasks.hpp"
#include "common/files.hpp"

namespace lockstep::prompts {

/// How the next token is chosen. The steps are in the order in which `transformers` takes them.
struct Sampling {
  double repetition_penalty = 1;  ///< lowers the logit of each token that the text has already
  double temperature = 0;         ///< 0 takes the likeliest token
  std::int64_t top_k = 0;         ///< keeps that many of the likeliest tokens; 0 for all
  double top_p = 1;               ///< keeps the fewest likeliest that have this probability together
  double min_p = 0;               ///< keeps those that are at least this share as likely as the likeliest
};

/// Greedy, unless the config asks for a draw. What it then leaves open is as in the generation_config.json
/// among the model's `files`, and a setting there that Lockstep lacks is refused.
Sampling settle_sampling(const GenerationConfig& config, const FileSet& files);

/// A draw goes by `key`, and keeps any token that ties with the last one kept. The logits are finite.
std::int32_t choose_token(std::span<const float> logits, std::span<const std::int32_t> text,
                          const Sampling& sampling, std::uint64_t key);

}  // namespace lockstep::prompts
