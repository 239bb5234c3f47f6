#pragma once

#include <span>
#include <string>
#include <vector>

namespace lockstep {

/// The command line of `lockstep train`.
struct TrainArguments {
  std::string config;
  std::vector<std::string> overrides;  ///< key=value
  int nproc_per_node = 1;
  int master_port = 0;  ///< 0: any free port
  double shutdown_timeout = 30;
  std::string worker;  ///< empty: lockstep-worker, beside the launcher
  std::string resume;
  bool debug = false;
  bool dry_run = false;
  bool help = false;
};

/// `words` are the arguments after `train`.
TrainArguments parse_train_arguments(std::span<const std::string> words);

std::string train_usage();

}  // namespace lockstep
