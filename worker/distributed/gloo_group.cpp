#include "worker/distributed/gloo_group.hpp"

#include <future>

#include <ATen/ops/from_blob.h>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"
#include "worker/distributed/rendezvous.hpp"

namespace lockstep {
namespace {

using c10d::ProcessGroupGloo;

/// Ranks wait in a collective while rank 0 downloads or saves, which may take long. A peer that dies is
/// noticed at once, by its connection, and one that hangs by the launcher.
constexpr std::chrono::hours collective_timeout{24};

/// Runs a call into c10d, whose errors all come from another rank or the way to it.
template <typename Call>
auto with_peers(const Call& call) {
  try {
    return call();
  } catch (const InputError&) {
    throw;
  } catch (const Failure&) {
    throw;
  } catch (const std::exception& error) {
    throw LostPeer("lost the connection to another rank: {}", split(error.what(), '\n').front());
  }
}

/// Unlike Work::wait(), this wait ends when the launcher gives up on a peer that has gone silent.
Group::Wait track(const c10::intrusive_ptr<c10d::Work>& work) {
  activity::count_collective();
  const auto done = std::make_shared<std::promise<void>>();
  work->getFuture()->addCallback([done](c10::ivalue::Future& /*result*/) { done->set_value(); });
  return [work, ready = done->get_future().share()] {
    const activity::Waiting waiting;
    while (ready.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
      if (activity::is_abandoned()) throw LostPeer("gave up waiting for another rank");
    }
    with_peers([&] { work->wait(); });
  };
}

class GlooGroup final : public Group {
 public:
  GlooGroup(const RankEnvironment& place, const Rendezvous& rendezvous)
      : Group(place.rank, place.world_size), rendezvous_(rendezvous) {
    const activity::Waiting waiting;
    const auto options = ProcessGroupGloo::Options::create(collective_timeout);
    options->devices.push_back(ProcessGroupGloo::createDeviceForHostname(rendezvous.address));
    backend_ = c10::make_intrusive<ProcessGroupGloo>(rendezvous.store, rank(), size(), options);
    prove_connections();
  }

  const Rendezvous* rendezvous() const override { return &rendezvous_; }
  std::string backend() const override { return "Gloo"; }
  bool is_rank_zero_alive() override { return rendezvous_.client->is_served(); }

  // Gloo is given only host tensors, so a GPU's take the way through the host's memory.
  Wait all_reduce_async(const at::Tensor& tensor) override {
    std::vector on_host{tensor.cpu()};
    const Wait wait = track(backend_->allreduce(on_host));
    return [wait, tensor, summed = on_host.front()] {
      wait();
      if (!tensor.is_cpu()) tensor.copy_(summed);
    };
  }

  void broadcast_from(int rank, const at::Tensor& tensor) override {
    c10d::BroadcastOptions options;
    options.rootRank = rank;
    std::vector on_host{tensor.cpu()};
    track(backend_->broadcast(on_host, options))();
    if (!tensor.is_cpu()) tensor.copy_(on_host.front());
  }

 private:
  /// Gloo takes whoever connects to its port first for a peer. An all-to-all sends each rank's part straight
  /// over its own connection, so each pair of ranks can prove the key there.
  void prove_connections() {
    const auto claim = [](int from, int to) { return fmt::format("from {} to {}", from, to); };
    std::string proofs;
    for (int peer = 0; peer < size(); ++peer) proofs += rendezvous_.key.sign(claim(rank(), peer));
    at::Tensor sent = at::from_blob(proofs.data(), {std::ssize(proofs)}, at::kByte).clone();
    at::Tensor received = sent.new_zeros(sent.sizes());
    std::vector<std::int64_t> equal_parts;
    track(backend_->alltoall_base(received, sent, equal_parts, equal_parts))();
    const std::string_view all(static_cast<const char*>(received.const_data_ptr()), proofs.size());
    const std::size_t length = proofs.size() / size();
    for (int peer = 0; peer < size(); ++peer) {
      if (!rendezvous_.key.has_signed(claim(peer, rank()), all.substr(peer * length, length)))
        throw Failure("a process without the secret has connected in place of rank {}, and was told nothing",
                      peer);
    }
  }

  Rendezvous rendezvous_;
  c10::intrusive_ptr<c10d::Backend> backend_;
};

}  // namespace

std::unique_ptr<Group> join_gloo_group(const RankEnvironment& place) {
  return with_peers([&] { return std::make_unique<GlooGroup>(place, meet(place)); });
}

}  // namespace lockstep
