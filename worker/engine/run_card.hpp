#pragma once

#include "worker/engine/plan.hpp"

namespace lockstep {

/// The model card of the final/ that has this record, with the scores that metrics.jsonl has for it so far.
std::string make_model_card(const RunPlan& plan, const RunState& state);

}  // namespace lockstep
