#pragma once

#include "common/config/tasks.hpp"
#include "worker/parameters/flat_parameters.hpp"

// LISA (Pan et al., 2024): all transformer blocks but a few are frozen, and others are drawn now and then.
namespace lockstep {

/// By block, whether it is trained in this step. A pure function of its arguments.
std::vector<bool> draw_blocks(const LisaConfig& config, std::int64_t blocks, std::int64_t seed,
                              std::int64_t step);

/// Lets only the parameters of those blocks, and those outside all blocks, get gradients. Returns the draw.
std::vector<bool> thaw_blocks(const LisaConfig& config, const FlatParameters& parameters, std::int64_t seed,
                              std::int64_t step);

}  // namespace lockstep
