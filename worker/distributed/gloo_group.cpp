#include "worker/distributed/gloo_group.hpp"

#include <algorithm>
#include <future>

#include <ATen/ops/from_blob.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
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
  GlooGroup(int own_rank, int ranks, const Rendezvous& rendezvous,
            std::chrono::minutes timeout = collective_timeout)
      : Group(own_rank, ranks), rendezvous_(rendezvous) {
    const activity::Waiting waiting;
    const auto options = ProcessGroupGloo::Options::create(timeout);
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

  void broadcast_from(int rank, const at::Tensor& tensor) override { start_broadcast(rank, tensor)(); }

  // Gloo's own all-gather goes through a second buffer of the whole size.
  Wait all_gather_async(const at::Tensor& tensor) override {
    std::vector<Wait> waits;
    waits.reserve(size());
    for (int root = 0; root < size(); ++root) waits.push_back(start_broadcast(root, slice_of(tensor, root)));
    return [waits] {
      for (const Wait& wait : waits) wait();
    };
  }

  void all_to_all(const at::Tensor& received, const std::vector<std::int64_t>& received_sizes,
                  const at::Tensor& sent, const std::vector<std::int64_t>& sent_sizes) override {
    std::array tensors{received, sent};
    std::array sizes{received_sizes, sent_sizes};
    track(backend_->alltoall_base(tensors[0], tensors[1], sizes[0], sizes[1]))();
  }

  std::unique_ptr<Group> split(const Subgroup& subgroup) override {
    const std::vector<int>& ranks = subgroup.ranks;
    const std::string prefix = fmt::format("{} {}", subgroup.name, ranks.front());
    const Rendezvous own{rendezvous_.client,
                         c10::make_intrusive<c10d::PrefixStore>(prefix, rendezvous_.store),
                         rendezvous_.address, Secret(rendezvous_.key.sign(prefix))};
    return with_peers([&] {
      return std::make_unique<GlooGroup>(std::ranges::find(ranks, rank()) - ranks.begin(), ranks.size(), own,
                                         subgroup.timeout.value_or(collective_timeout));
    });
  }

 private:
  Wait start_broadcast(int root, const at::Tensor& tensor) {
    c10d::BroadcastOptions options;
    options.rootRank = root;
    std::vector on_host{tensor.cpu()};
    return [wait = track(backend_->broadcast(on_host, options)), tensor, received = on_host.front()] {
      wait();
      if (!tensor.is_cpu()) tensor.copy_(received);
    };
  }

  /// Gloo takes whoever connects to its port first for a peer. An all-to-all sends each rank's part straight
  /// over its own connection, so each pair of ranks can prove the key there.
  void prove_connections() {
    const auto claim = [](int from, int to) { return fmt::format("from {} to {}", from, to); };
    std::string proofs;
    for (int peer = 0; peer < size(); ++peer) proofs += rendezvous_.key.sign(claim(rank(), peer));
    const at::Tensor sent = at::from_blob(proofs.data(), {std::ssize(proofs)}, at::kByte).clone();
    const at::Tensor received = sent.new_zeros(sent.sizes());
    const std::vector<std::int64_t> parts(size(), sent.numel() / size());
    GlooGroup::all_to_all(received, parts, sent, parts);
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
  return with_peers([&] { return std::make_unique<GlooGroup>(place.rank, place.world_size, meet(place)); });
}

}  // namespace lockstep
