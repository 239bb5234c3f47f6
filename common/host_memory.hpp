#pragma once

#include <cstdint>
#include <span>

#include "common/files.hpp"

namespace lockstep {

/// In bytes, within the limits that a container or a scheduler has set.
struct HostMemory {
  std::int64_t total = 0;
  std::int64_t available = 0;  ///< to be taken now, without swapping

  static HostMemory detect();
  /// From such files as /proc/meminfo and the folders of cgroups.
  static HostMemory read(const fs::path& meminfo, std::span<const fs::path> cgroups);
};

}  // namespace lockstep
