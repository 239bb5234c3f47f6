#pragma once

#include <cstdint>
#include <string>

// A simulated device for a LibTorch without CUDA. It takes CUDA's dispatch key, so the worker treats it as a
// GPU, and it computes with the CPU's kernels. docs/development.md says what it checks and what it cannot.
namespace lockstep::simulated {

/// A failure of the hardware or its libraries, which a test can ask for.
enum class Fault {
  none,
  kernel_load,     ///< in `fault_step`, one kernel cannot be loaded for lack of memory
  stale_sums,      ///< in `fault_step`, and in the doctor's checks, all-reduces end without summing
  killed,          ///< in `fault_step`, the second device's process is killed before its forward pass
  wrong_gradient,  ///< flash attention gives twice the keys' gradient
  no_barriers,     ///< in Lockstep's kernels, no thread waits for its block
};

inline constexpr std::int64_t fault_step = 3;

/// Each is read from the variable LOCKSTEP_SIMULATED_ and its name in capitals.
struct Settings {
  int devices = 8;
  int capability = 90;
  Fault fault = Fault::none;
  std::string counts;  ///< a folder for counts.hpp's files; empty for none
  /// Leaves out the arithmetic on large tensors, whose results are then wrong. Lockstep's kernels run only
  /// some of their blocks, to measure their traffic. So the ops of a real model can be counted in seconds.
  bool only_counts = false;
  bool reversed = false;  ///< the blocks, warps and threads of Lockstep's kernels take their turns backwards
};

const Settings& settings();

}  // namespace lockstep::simulated
