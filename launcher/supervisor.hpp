#pragma once

#include <chrono>
#include <span>
#include <vector>

#include "launcher/process.hpp"

namespace lockstep {

struct WorkerSpec {
  ProcessSpec process;
  fs::path log;  ///< takes all its output
};

struct WorkerEnding {
  pid_t pid = 0;
  Ending ending;
  bool killed_by_launcher = false;
};

struct JobEnding {
  std::vector<WorkerEnding> workers;  ///< by rank
  std::vector<int> failed_ranks;      ///< in the order in which they ended
  int stop_signal = 0;                ///< the signal that asked the launcher to stop, if one did
};

/// Runs the workers until all have ended, with rank 0's output on the console.
///
/// SIGTERM, SIGINT and SIGHUP go to the workers, which are killed after `grace` or at a second SIGINT.
/// SIGUSR1 is only passed on. When a worker fails, the rest are killed.
JobEnding supervise(std::span<const WorkerSpec> workers, std::chrono::milliseconds grace);

}  // namespace lockstep
