#pragma once

#include <string>

#include "worker/ops/kernels.hpp"

namespace lockstep {

/// Runs each of the execution's kernels on small inputs, forward and backward, and compares it with the
/// reference on the CPU. Returns a line for each that is wrong, which begins with its name.
std::vector<std::string> find_wrong_kernels(const Execution& execution, at::Device device);

}  // namespace lockstep
