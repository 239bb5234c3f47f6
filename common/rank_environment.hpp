#pragma once

#include <map>
#include <optional>
#include <string>

#include "common/addresses.hpp"

namespace lockstep {

/// Changes to an environment. An empty value unsets its variable.
using Variables = std::map<std::string, std::string>;

/// Whose variables gave a process its rank. `torchrun` stands for our launcher too.
enum class LaunchMethod { nobody, torchrun, open_mpi, pmi, slurm };

/// A worker's place in its job.
struct RankEnvironment {
  LaunchMethod launch_method = LaunchMethod::nobody;
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;  ///< on this node; it picks the device
  int local_world_size = 1;
  std::string master_addr = loopback_address;
  int master_port = 0;  ///< 0: the ranks must agree on the address and port through MPI
  /// A listening socket that rank 0 inherits to host the store on, so that nothing can take the port.
  std::optional<int> store_fd{};
  bool agent_store = false;  ///< torchrun hosts the store, and keeps its keys across restarts
  std::string secret{};      ///< if the ranks have handed it to each other; otherwise it is the user's

  /// From the first family of variables that is set: torchrun's, Open MPI's, PMI's, then Slurm's.
  static RankEnvironment read();

  /// torchrun's variables for this place, and LOCKSTEP_STORE_FD.
  Variables variables() const;
};

}  // namespace lockstep
