#include "worker/engine/process_setup.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <thread>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include "common/activity.hpp"
#include "common/build_info.hpp"
#include "common/cores.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/distributed/nccl_group.hpp"
#include "worker/engine/consistency_check.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/pooled_memory.hpp"

namespace lockstep {
namespace {

/// mpirun and srun may give each rank cores of its own, or a socket to several, or everything to all.
int count_sharers(const Cores& cores, Group& group) {
  std::string mask = host_name();
  for (const std::vector<int>& core : cores.physical) mask += " " + format_ranges(core);
  return static_cast<int>(std::ranges::count(group.gather_texts(mask), mask));
}

void warn_if_confined(const Cores& cores, const RankEnvironment& place) {
  const bool bound_at_launch =
      place.launch_method != LaunchMethod::nobody && place.launch_method != LaunchMethod::torchrun;
  if (!bound_at_launch || cores.physical.size() != 1) return;
  const auto present = static_cast<int>(std::thread::hardware_concurrency() / cores.physical.front().size());
  if (place.local_rank != 0 || present < 2 * place.local_world_size) return;
  log::warning("rank {} is pinned to one core, and {} has {}; give it more with {}", place.rank, host_name(),
               present,
               place.launch_method == LaunchMethod::slurm ? "srun --cpus-per-task" : "mpirun --bind-to none");
}

}  // namespace

void require_own_gpus(std::span<const std::string> gpus) {
  std::map<std::string, std::size_t> owners;
  for (std::size_t rank = 0; rank < gpus.size(); ++rank) {
    const auto [owner, is_first] = owners.emplace(gpus[rank], rank);
    if (is_first) continue;
    throw InputError(
        "there are more workers than GPUs: ranks {} and {} both have {}; start fewer, or let them share with "
        "distributed.backend: gloo",
        owner->second, rank, gpus[rank]);
  }
}

void Process::start_nccl() {
  // NCCL takes ranks with different NCCL_HOSTIDs for different hosts, which may then share a GPU.
  const std::string host = environment_variable("NCCL_HOSTID").value_or(host_name());
  require_own_gpus(group->gather_texts(fmt::format("the GPU {} of {}", device.gpu()->facts().uuid, host)));
  group = add_nccl(group, *device.gpu());
}

void Process::set_up(const Config& config, const RankEnvironment& place, bool debug) {
  pool_cpu_tensors();
  // oneDNN compiles a kernel for each new shape, and nearly every packed batch has one.
  at::globalContext().setUserEnabledMkldnn(false);
  keep_backward_on_this_thread();
  local_rank = place.local_rank;
  device = Device(config, local_rank, debug);
  const Gpu* const gpu = device.gpu();
  if (gpu != nullptr) {
    const std::vector<int> near = pin_near(fs::path("/sys/bus/pci/devices") / gpu->facts().pci_address);
    if (!near.empty()) log::debug("pinned to the processors {}, near the GPU", format_ranges(near));
  }
  const Cores cores = Cores::detect();

  activity::enter("meeting the other ranks");
  group = join_group(place);
  check_consistency(*group, {{"Lockstep's version", version()}});
  check_consistency(*group, {{"the device", gpu != nullptr ? "a GPU" : "the CPU"},
                             {"distributed.backend", std::string(name_of(config.backend))},
                             {"model.shard", std::string(name_of(config.model.shard))}});
  if (gpu != nullptr && config.backend != Backend::gloo && !(debug && place.world_size == 1)) start_nccl();
  const bool shards_optimizer = config.optimizer.shard && config.model.shard == ShardScope::none;
  sharding =
      std::make_unique<Sharding>(*group, shards_optimizer ? ShardScope::all : config.model.shard, local_rank);
  device.limit_gpu_memory();

  const int threads = count_threads(cores, count_sharers(cores, *group), place.local_world_size);
  const auto given = parse_integer(environment_variable("OMP_NUM_THREADS").value_or(""));
  at::set_num_threads(given > 0 ? static_cast<int>(*given) : threads);
  remove_openmp_registration(::getpid());  // now, as a kill gives no later chance
  log::info("Rank {} of {}: {}, {}", place.rank, place.world_size, device.describe(),
            gpu != nullptr && !group->backend().empty() ? group->backend()
                                                        : counted(at::get_num_threads(), "thread"));
  if (gpu == nullptr) warn_if_confined(cores, place);
}

}  // namespace lockstep
