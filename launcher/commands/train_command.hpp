#pragma once

#include "launcher/commands/flags.hpp"

// The commands that run lockstep-worker. Each returns the exit status.
namespace lockstep::launcher {

/// Validates the config before it starts anything.
int train(const Flags& flags);

int prepare(const Flags& flags);
int evaluate(const Flags& flags);
int inspect(const Flags& flags);
int predict(const Flags& flags);
int init(const Flags& flags);
int doctor(const Flags& flags);

}  // namespace lockstep::launcher
