#pragma once

#include <map>
#include <optional>
#include <string>

namespace lockstep {

/// A worker's place in its job, as the launcher passes it: torchrun's variables, and two of our own.
struct RankEnvironment {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;  ///< on this node; it picks the device
  int local_world_size = 1;
  std::string master_addr = "127.0.0.1";
  int master_port = 0;
  /// A listening socket that rank 0 inherits to host the store on, so that nothing can take the port.
  std::optional<int> store_fd;
  /// Where to describe a failure in place of printing it, so that the launcher prints one of them.
  std::string error_file;

  /// From this process's environment. Without RANK it is the only worker.
  static RankEnvironment read();

  /// The variables that read() understands. An empty value means that the variable must be unset.
  std::map<std::string, std::string> variables() const;
};

}  // namespace lockstep
