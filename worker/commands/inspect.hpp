#pragma once

#include "worker/engine/workload.hpp"

namespace lockstep {

struct InspectOptions {
  std::int64_t step = 0;
  bool replays = false;  ///< trains forward to that step, and does not just take the nearest saved weights
  bool prints_json = false;
};

/// Prints the rows of one step of the run in save_folder, with their losses. For a job of one rank.
void inspect_step(Config config, const InspectOptions& options, Process& process, const MakeWorkload& make);

}  // namespace lockstep
