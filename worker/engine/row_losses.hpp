#pragma once

#include "worker/engine/plan.hpp"

// Which rows a step's loss comes from.
namespace lockstep {

struct RowLoss {
  std::int64_t row = 0;
  double loss = 0;  ///< per supervised token, where those are counted
  double part = 0;  ///< what it adds to the step's loss
};

/// A forward pass over all of a step's rows on this rank alone, with that step's dropout and masks. Losses
/// that are not finite come first, and then the largest parts.
std::vector<RowLoss> compute_row_losses(const RunPlan& plan, std::int64_t step,
                                        std::int64_t micro_batch_tokens);

/// What a user types to see them.
std::string inspect_command(const Config& config, std::int64_t step);

}  // namespace lockstep
