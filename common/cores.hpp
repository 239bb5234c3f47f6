#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace lockstep {

/// The folders of this process's cgroup and of those above it, in version 2.
std::vector<std::filesystem::path> own_cgroups();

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

/// A thread per physical core, for a worker that has its affinity mask in common with `sharers` workers,
/// itself included, and its quota with all of its node's.
int count_threads(const Cores& cores, int sharers, int local_world_size);

/// One worker's share: a thread per physical core, and cores of its own where each worker can have some.
CoreShare share_of_cores(const Cores& cores, int local_rank, int local_world_size);

/// Confines all threads of this process to the processors near a PCI device, whose folder in sysfs is given,
/// so that memory comes from its NUMA node. It stays within the affinity mask, and does nothing if none of
/// them is there. Returns the processors if it has changed anything.
std::vector<int> pin_near(const std::filesystem::path& pci_device);

/// LLVM's OpenMP registers each process with a file in /dev/shm, which only an orderly exit removes.
void remove_openmp_registration(int pid);

}  // namespace lockstep
