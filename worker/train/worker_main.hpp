#pragma once

#include <string>
#include <vector>

namespace lockstep {

/// Runs one rank for `CONFIG [key=value ...] [flags]`, reports any error, and ends the process.
[[noreturn]] void worker_main(const std::vector<std::string>& arguments);

}  // namespace lockstep
