#include "common/cores.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <string>

#include "common/files.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

std::string first_line(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

/// The tightest CPU limit on this process's cgroup or one above it.
std::optional<int> cgroup_quota() {
  std::optional<int> tightest;
  const auto consider = [&](const std::string& quota_text, const std::string& period_text) {
    const auto quota = parse_integer(quota_text);
    const auto period = parse_integer(period_text);
    if (!quota || !period || *quota <= 0 || *period <= 0) return;
    const int cores = std::max(1, static_cast<int>(*quota / *period));
    tightest = std::min(tightest.value_or(cores), cores);
  };
  consider(first_line("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"),
           first_line("/sys/fs/cgroup/cpu/cpu.cfs_period_us"));
  for (const fs::path& group : own_cgroups()) {
    const std::vector<std::string> limit = split(first_line(group / "cpu.max"), ' ');
    if (limit.size() == 2) consider(limit[0], limit[1]);
  }
  return tightest;
}

}  // namespace

std::vector<fs::path> own_cgroups() {
  const std::string own = first_line("/proc/self/cgroup");
  std::vector<fs::path> groups;
  for (fs::path group = own.starts_with("0::/") ? own.substr(4) : "";; group = group.parent_path()) {
    groups.push_back("/sys/fs/cgroup" / group);
    if (!group.has_relative_path()) return groups;
  }
}

Cores Cores::detect() {
  Cores cores{.physical = {}, .quota = cgroup_quota()};
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return cores;
  std::map<std::string, std::size_t> core_by_siblings;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    const std::string name = "cpu" + std::to_string(cpu);
    const std::string siblings = first_line("/sys/devices/system/cpu/" + name + "/topology/thread_siblings");
    const auto [core, is_new] =
        core_by_siblings.emplace(siblings.empty() ? name : siblings, cores.physical.size());
    if (is_new) cores.physical.emplace_back();
    cores.physical[core->second].push_back(cpu);
  }
  return cores;
}

int count_threads(const Cores& cores, int sharers, int local_world_size) {
  // Equal shares, since a step takes as long as its slowest worker.
  const int share = static_cast<int>(cores.physical.size()) / sharers;
  return std::max(1, cores.quota ? std::min(share, *cores.quota / local_world_size) : share);
}

CoreShare share_of_cores(const Cores& cores, int local_rank, int local_world_size) {
  const int present = static_cast<int>(cores.physical.size());
  const int usable = std::min(present, cores.quota.value_or(present));
  CoreShare share{.threads = count_threads(cores, local_world_size, local_world_size), .cpus = {}};
  // Under a quota, other containers run on the same cores: the kernel places threads better than we would.
  if (usable < present || present < local_world_size || local_world_size == 1) return share;
  for (int core = local_rank * present / local_world_size;
       core < (local_rank + 1) * present / local_world_size; ++core) {
    share.cpus.insert(share.cpus.end(), cores.physical[core].begin(), cores.physical[core].end());
  }
  return share;
}

std::vector<int> pin_near(const fs::path& pci_device) {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  cpu_set_t near{};
  std::vector<int> cpus;
  for (const std::string& range : split(first_line(pci_device / "local_cpulist"), ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_integer(range.substr(0, dash));
    const auto last = parse_integer(range.substr(dash == std::string::npos ? 0 : dash + 1));
    for (std::int64_t cpu = first.value_or(CPU_SETSIZE); cpu <= last.value_or(0) && cpu < CPU_SETSIZE;
         ++cpu) {
      if (!CPU_ISSET(cpu, &allowed)) continue;
      CPU_SET(cpu, &near);
      cpus.push_back(static_cast<int>(cpu));
    }
  }
  if (cpus.empty() || CPU_EQUAL(&near, &allowed)) return {};
  std::error_code gone;
  for (const fs::directory_entry& thread : fs::directory_iterator("/proc/self/task", gone))
    ::sched_setaffinity(std::stoi(thread.path().filename()), sizeof near, &near);
  return cpus;
}

void remove_openmp_registration(int pid) {
  std::error_code ignored;
  fs::remove("/dev/shm/__KMP_REGISTERED_LIB_" + std::to_string(pid) + "_" + std::to_string(::getuid()),
             ignored);
}

}  // namespace lockstep
