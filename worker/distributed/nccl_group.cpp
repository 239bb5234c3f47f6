#include "worker/distributed/nccl_group.hpp"

#include <thread>

#include <ATen/ops/zeros.h>
#include <c10/util/env.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/HashStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/log.hpp"
#include "common/text.hpp"
#include "worker/device/gpu.hpp"
#include "worker/distributed/rendezvous.hpp"

namespace lockstep {
namespace {

using Work = c10::intrusive_ptr<c10d::Work>;
using namespace std::chrono_literals;

/// For NCCL's watchdog. The longest wait in such a collective is for rank 0's last save to end.
constexpr std::chrono::minutes watchdog_timeout{30};

c10::intrusive_ptr<c10d::Backend> connect_ranks(const Group& host, const Gpu& gpu) {
  const Rendezvous* rendezvous = host.rendezvous();
  if (const auto interface = interface_of(rendezvous != nullptr ? rendezvous->address : loopback_address))
    c10::utils::set_env("NCCL_SOCKET_IFNAME", ("=" + *interface).c_str(), /*overwrite=*/false);

  c10::intrusive_ptr<c10d::Store> store = c10::make_intrusive<c10d::HashStore>();
  if (rendezvous != nullptr) store = c10::make_intrusive<c10d::PrefixStore>("nccl", rendezvous->store);
  const activity::Waiting waiting;
  return gpu.connect_nccl(store, host.rank(), host.size(), watchdog_timeout);
}

class NcclGroup final : public Group {
 public:
  NcclGroup(std::unique_ptr<Group>& host, const Gpu& gpu)
      : Group(host->rank(), host->size()), gpu_(gpu), backend_(connect_ranks(*host, gpu)) {
    const at::Device device(at::kCUDA, static_cast<at::DeviceIndex>(gpu.facts().index));
    // NCCL takes its buffers at the first use of each algorithm, and by then tensors may fill the GPU.
    for (const std::int64_t slice : {std::int64_t{1}, usual_bucket_bytes / 4 / size()}) {
      const at::Tensor tensor = at::zeros({slice * size()}, at::TensorOptions(at::kFloat).device(device));
      await(start_all_reduce(tensor));
      NcclGroup::all_gather_async(tensor)();
      NcclGroup::reduce_scatter_async(tensor)();
    }
    host_ = std::move(host);
  }

  ~NcclGroup() override {
    try {
      backend_->shutdown();
      backend_.reset();
      host_->barrier();  // until here, the others' watchdogs use rank 0's store
    } catch (const std::exception& error) {
      log::warning("NCCL did not shut down cleanly: {}", error.what());
    }
  }

  const Rendezvous* rendezvous() const override { return host_->rendezvous(); }
  std::string backend() const override { return "NCCL"; }
  bool is_rank_zero_alive() override { return host_->is_rank_zero_alive(); }

  // Behind kernels that wait for a peer, no weight could be read for a save.
  void abort() override {
    if (!std::exchange(is_aborted_, true)) backend_->abort();
  }

  Wait all_reduce_async(const at::Tensor& tensor) override {
    if (tensor.is_cpu()) return host_->all_reduce_async(tensor);
    return [this, work = start_all_reduce(tensor)] { guarded([&] { return work->wait(); }); };
  }

  void all_reduce(const at::Tensor& tensor) override {
    tensor.is_cpu() ? host_->all_reduce(tensor) : await(start_all_reduce(tensor));
  }

  void broadcast_from(int rank, const at::Tensor& tensor) override {
    if (tensor.is_cpu()) return host_->broadcast_from(rank, tensor);
    c10d::BroadcastOptions options;
    options.rootRank = rank;
    std::vector tensors{tensor};
    await(issue([&] { return backend_->broadcast(tensors, options); }));
  }

  // NCCL works in place if a rank's own part lies just there. The host waits for these two, as FSDP's does,
  // so that it can give up on a lost peer.
  Wait all_gather_async(const at::Tensor& tensor) override {
    if (tensor.is_cpu()) return host_->all_gather_async(tensor);
    std::array tensors{tensor, slice_of(tensor, rank())};
    const Work work = issue([&] { return backend_->_allgather_base(tensors[0], tensors[1]); });
    return [this, work] { await(work); };
  }

  Wait reduce_scatter_async(const at::Tensor& tensor) override {
    if (tensor.is_cpu()) return host_->reduce_scatter_async(tensor);
    std::array tensors{slice_of(tensor, rank()), tensor};
    const Work work = issue([&] { return backend_->_reduce_scatter_base(tensors[0], tensors[1]); });
    return [this, work] { await(work); };
  }

  void all_to_all(const at::Tensor& received, const std::vector<std::int64_t>& received_sizes,
                  const at::Tensor& sent, const std::vector<std::int64_t>& sent_sizes) override {
    host_->all_to_all(received, received_sizes, sent, sent_sizes);
  }

  std::unique_ptr<Group> split(const Subgroup& subgroup) override {
    std::unique_ptr<Group> host = host_->split(subgroup);
    return subgroup.is_only_for_host_tensors ? std::move(host) : add_nccl(host, gpu_);
  }

 private:
  [[noreturn]] void give_up(const std::string& why) {
    abort();
    throw LostPeer("{}", why);
  }

  template <typename Call>
  std::invoke_result_t<Call> guarded(const Call& call) {
    try {
      return call();
    } catch (const c10::DistError& error) {
      give_up(fmt::format("NCCL failed: {}; NCCL_DEBUG=WARN tells more", error.what_without_backtrace()));
    }
  }

  Work issue(const std::function<Work()>& call) {
    activity::count_collective();
    return guarded(call);
  }

  Work start_all_reduce(const at::Tensor& tensor) {
    std::vector tensors{tensor};
    return issue([&] { return backend_->allreduce(tensors); });
  }

  /// Work::wait() only orders streams, and a wait inside CUDA could not be given up.
  void await(const Work& work) {
    const activity::Waiting waiting;
    const auto spin_until = std::chrono::steady_clock::now() + 1s;
    while (true) {
      const bool done = work->isCompleted();
      // Asked second: a collective that the watchdog has aborted counts as completed, with a wrong result.
      if (backend_->getError() != c10d::ErrorType::SUCCESS)
        give_up("NCCL's watchdog found a collective that failed or timed out");
      // A collective that a peer has given up on also counts as completed.
      if (activity::is_abandoned()) give_up("gave up waiting for another rank");
      if (done) break;
      std::chrono::steady_clock::now() < spin_until ? std::this_thread::yield()
                                                    : std::this_thread::sleep_for(1ms);
    }
    guarded([&] { return work->wait(); });
  }

  const Gpu& gpu_;
  std::unique_ptr<Group> host_;
  c10::intrusive_ptr<c10d::Backend> backend_;
  bool is_aborted_ = false;
};

}  // namespace

std::unique_ptr<Group> add_nccl(std::unique_ptr<Group>& host, const Gpu& gpu) {
  return std::make_unique<NcclGroup>(host, gpu);
}

}  // namespace lockstep
