#pragma once

#include "launcher/arguments.hpp"

namespace lockstep {

/// Validates the config, runs the workers on this node, and returns the exit status.
int run_train_command(const TrainArguments& arguments);

}  // namespace lockstep
