#pragma once

#include "common/config/config.hpp"
#include "worker/distributed/group.hpp"

namespace lockstep {

struct RunOptions {
  std::string resume;  ///< the checkpoint that --resume names
  bool debug = false;
};

/// Sets up LibTorch's threads and memory for this rank. Call before the first tensor is made.
void prepare_process(const RankEnvironment& place, const RunOptions& options);

/// The one place that builds a run from a config. Trains it, and returns the exit status.
int run_training(const Config& config, const RunOptions& options, Group& group);

}  // namespace lockstep
