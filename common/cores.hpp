#pragma once

#include <optional>
#include <vector>

namespace lockstep {

/// The processors that this process may use.
struct Cores {
  std::vector<std::vector<int>> physical;  ///< each physical core's logical CPUs, within the affinity mask
  std::optional<int> quota;                ///< the cgroup's limit, in cores

  static Cores detect();
};

struct CoreShare {
  int threads = 1;
  std::vector<int> cpus;  ///< to pin the worker to; empty to leave it unpinned
};

/// One worker's share: a thread per physical core, and cores of its own where each worker can have some.
CoreShare share_of_cores(const Cores& cores, int local_rank, int local_world_size);

}  // namespace lockstep
