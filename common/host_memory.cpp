#include "common/host_memory.hpp"

#include <algorithm>
#include <fstream>
#include <limits>
#include <sstream>

#include "common/cores.hpp"

namespace lockstep {
namespace {

/// From the first line that has the name and then a number, or without a name just a number.
std::optional<std::int64_t> number_after(const fs::path& path, const std::string& name = "") {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::int64_t number = 0;
    if (line.starts_with(name) && std::istringstream(line.substr(name.size())) >> number) return number;
  }
  return std::nullopt;
}

}  // namespace

HostMemory HostMemory::detect() {
  std::vector<fs::path> cgroups = own_cgroups();
  cgroups.emplace_back("/sys/fs/cgroup/memory");  // of version 1
  return read("/proc/meminfo", cgroups);
}

HostMemory HostMemory::read(const fs::path& meminfo, std::span<const fs::path> cgroups) {
  constexpr std::int64_t unknown = std::numeric_limits<std::int64_t>::max() / 1024;
  HostMemory memory{number_after(meminfo, "MemTotal:").value_or(unknown) * 1024,
                    number_after(meminfo, "MemAvailable:").value_or(unknown) * 1024};
  for (const fs::path& group : cgroups) {
    for (const auto& [file, used] :
         {std::pair{"memory.max", "anon "}, {"memory.limit_in_bytes", "total_rss "}}) {
      const std::optional<std::int64_t> limit = number_after(group / file);
      if (!limit) continue;
      memory.total = std::min(memory.total, *limit);
      memory.available =
          std::min(memory.available, *limit - number_after(group / "memory.stat", used).value_or(0));
    }
  }
  return memory;
}

}  // namespace lockstep
