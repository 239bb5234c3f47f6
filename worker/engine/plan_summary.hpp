#pragma once

#include "worker/engine/plan.hpp"

// A run's plan in a few lines, for people.
namespace lockstep {

/// What is trained, for how long, how, and what is kept. Each line starts with a title and a colon.
std::vector<std::string> summarize_plan(const RunPlan& plan);

}  // namespace lockstep
