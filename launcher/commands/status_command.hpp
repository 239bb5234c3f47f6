#pragma once

#include "launcher/commands/flags.hpp"

namespace lockstep::launcher {

/// `lockstep status`.
int show_status(const Flags& flags);

}  // namespace lockstep::launcher
