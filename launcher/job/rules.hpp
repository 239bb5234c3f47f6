#pragma once

#include <map>
#include <string>

#include "common/errors.hpp"

namespace lockstep::launcher {

/// How a job forms, restarts and ends. Times are in seconds.
struct JobRules {
  std::string id = "none";
  std::string command{};  ///< train, eval, run or doctor
  /// What all nodes that have it must share, by its name in a message: the config's keys and the program.
  std::map<std::string, std::string> settings{};
  int min_nodes = 1;
  int max_nodes = 1;
  int max_restarts = 0;
  double join_timeout = 600;  ///< for min_nodes to be there
  double last_call = 30;      ///< for more to come, once they are
  double hang_timeout = 0;    ///< 0: never
  /// The workers are Lockstep's, with its exit statuses. Otherwise the job's status is a worker's own.
  bool training = false;

  bool is_elastic() const { return min_nodes < max_nodes; }
  /// For a signal that comes while no worker is running.
  int status_after(int signal) const { return training ? exit_stopped : 128 + signal; }
};

}  // namespace lockstep::launcher
