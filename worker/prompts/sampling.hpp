#pragma once

#include <cstdint>
#include <span>

#include "common/config/tasks.hpp"

namespace lockstep::prompts {

/// The likeliest token at temperature 0. Otherwise one drawn by `key` from the fewest likeliest tokens that
/// have `top_p` together, and any that tie with the last of them. The logits are finite.
std::int32_t choose_token(std::span<const float> logits, const GenerationConfig& config, std::uint64_t key);

}  // namespace lockstep::prompts
