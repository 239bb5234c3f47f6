#include "worker/engine/replicas.hpp"

#include <algorithm>

#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include "common/addresses.hpp"
#include "common/checksum.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/engine/passes.hpp"

namespace lockstep {
namespace {

/// The device sums the bits of each block, so that little has to reach the host.
std::string checksum_of_buffers(const std::vector<at::Tensor>& buffers) {
  constexpr std::int64_t block = 256;
  Checksum checksum;
  for (const at::Tensor& buffer : buffers) {
    const at::Tensor words = buffer.detach().view(at::kInt);
    const std::int64_t blocks = words.numel() / block;
    const at::Tensor sums =
        words.slice(0, 0, blocks * block).view({blocks, block}).sum(1, /*keepdim=*/false, at::kInt);
    for (const at::Tensor& part : {sums.cpu(), words.slice(0, blocks * block).cpu()})
      checksum.add_array(std::span(part.const_data_ptr<std::int32_t>(), part.numel()));
  }
  return checksum.hex();
}

struct Replica {
  std::string kind;
  std::string weights;
  std::string moments;

  bool operator==(const Replica&) const = default;
};

}  // namespace

void compare_replicas(const TrainingRun& run) {
  if (run.group.size() == 1) return;
  const Gpu* const gpu = run.device.gpu();
  const std::string device = gpu != nullptr
                                 ? gpu->facts().name
                                 : fmt::format("{} {}", at::get_cpu_capability(), at::get_num_threads());
  const FlatParameters& parameters = run.store.local();
  // With one replica, only the weights that are not sharded exist twice.
  const std::string own =
      run.sharding.replicas().size() > 1
          ? fmt::format("{}\n{} {}\n{}\n{}", host_name(), device, run.sharding.shards().rank(),
                        checksum_of_buffers({parameters.values()}),
                        checksum_of_buffers(run.optimizer.state().all()))
          : fmt::format("{}\n{}\n{}\n", host_name(), device,
                        checksum_of_buffers({parameters.unsharded().of(parameters.values())}));
  std::vector<std::string> hosts;
  std::vector<Replica> replicas;
  for (const std::string& record : run.group.gather_texts(own)) {
    const std::vector<std::string> lines = split(record, '\n');
    hosts.push_back(lines.at(0));
    replicas.push_back({lines.at(1), lines.at(2), lines.at(3)});
  }
  if (std::ranges::count(replicas, replicas.front()) == std::ssize(replicas)) return;
  const auto votes = [&](const Replica& replica) { return std::ranges::count(replicas, replica); };
  for (std::size_t rank = 0; rank < replicas.size(); ++rank) {
    const Replica& odd = replicas[rank];
    const auto usual = std::ranges::max_element(
        replicas, {}, [&](const Replica& it) { return it.kind == odd.kind ? votes(it) : 0; });
    if (*usual == odd) continue;
    const std::size_t other = usual - replicas.begin();
    fail_together(
        run.group,
        Failure("rank {} ({}) has drifted: after step {} its {} from rank {}'s ({}), {}. Nothing was "
                "saved.\n       Suspect its "
                "hardware, or a callback or module that changes weights on only some ranks",
                rank, hosts[rank], run.progress.step,
                odd.weights != usual->weights ? "weights differ" : "optimizer state differs", other,
                hosts[other],
                votes(*usual) > votes(odd) ? "with which most agree" : "and either may be the wrong one"));
  }
}

void compare_callback_states(TrainingRun& run) {
  if (run.group.size() == 1 || run.plan.workload.callbacks.empty()) return;
  Checksum own;
  for (const auto& [key, state] : run.callbacks.states()) own.add(key).add(state);
  if (run.group.broadcast_text(own.hex()) == own.hex() || !run.standby) return;
  log::warning(
      "a callback's state() on rank {} is not rank 0's, so it cannot save the last step if rank 0 is lost",
      run.group.rank());
  run.standby.reset();
}

}  // namespace lockstep
