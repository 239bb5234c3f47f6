#include "worker/distributed/gloo_group.hpp"

#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "common/listener.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

using c10d::ProcessGroupGloo;

constexpr std::chrono::minutes meeting_timeout{15};
/// Ranks wait in a collective while the leader downloads or saves, which may take long. A peer that dies is
/// noticed at once, by its connection.
constexpr std::chrono::hours collective_timeout{24};

c10::intrusive_ptr<c10d::Store> open_store(const RankEnvironment& place) {
  c10d::TCPStoreOptions options;
  options.port = static_cast<std::uint16_t>(place.master_port);
  options.isServer = place.rank == 0;
  options.numWorkers = place.world_size;
  options.timeout = meeting_timeout;
  // Left to itself, a store listens on every interface.
  if (options.isServer) {
    options.masterListenFd =
        place.store_fd ? *place.store_fd : listen_on(place.master_addr, place.master_port).socket.release();
  }
  return c10::make_intrusive<c10d::TCPStore>(place.master_addr, options);
}

auto choose_interface(const RankEnvironment& place) {
  if (place.local_world_size == place.world_size)
    return ProcessGroupGloo::createDeviceForHostname("127.0.0.1");
  const auto name = environment_variable("GLOO_SOCKET_IFNAME");
  return name ? ProcessGroupGloo::createDeviceForInterface(*name) : ProcessGroupGloo::createDefaultDevice();
}

class GlooGroup final : public Group {
 public:
  explicit GlooGroup(const RankEnvironment& place) : Group(place.rank, place.world_size) {
    const auto options = ProcessGroupGloo::Options::create(collective_timeout);
    options->devices.push_back(choose_interface(place));
    backend_ = c10::make_intrusive<ProcessGroupGloo>(open_store(place), rank(), size(), options);
  }

  Wait start_sum(const at::Tensor& tensor) override {
    std::vector tensors{tensor};
    return [work = backend_->allreduce(tensors)] { work->wait(); };
  }

  void broadcast(const at::Tensor& tensor) override {
    std::vector tensors{tensor};
    backend_->broadcast(tensors)->wait();
  }

 private:
  c10::intrusive_ptr<c10d::Backend> backend_;
};

}  // namespace

std::unique_ptr<Group> join_gloo_group(const RankEnvironment& place) {
  return std::make_unique<GlooGroup>(place);
}

}  // namespace lockstep
