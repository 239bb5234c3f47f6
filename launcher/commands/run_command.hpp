#pragma once

#include "launcher/commands/flags.hpp"

namespace lockstep {

/// Runs any program as torchrun would, and returns the status of the worker that failed first.
int run_program(const Flags& flags);

}  // namespace lockstep
