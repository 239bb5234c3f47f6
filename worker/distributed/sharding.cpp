#include "worker/distributed/sharding.hpp"

#include <algorithm>
#include <map>

#include <ATen/ops/zeros.h>

#include "common/activity.hpp"
#include "common/addresses.hpp"
#include "common/errors.hpp"
#include "common/text.hpp"

namespace lockstep {
namespace {

/// Without our launcher, nothing else ends the wait for a rank that has not learned of the loss.
constexpr std::chrono::minutes rescue_timeout{30};

/// Each node's ranks. mpirun may deal ranks to the nodes in turn, and a host may run several launchers.
std::vector<std::vector<int>> ranks_by_node(Group& all, int local_rank) {
  std::vector<std::vector<int>> nodes;
  std::map<std::string, int> seen;
  std::map<std::pair<std::string, int>, std::size_t> numbers;
  for (int rank = 0;
       const std::string& place : all.gather_texts(fmt::format("{} {}", host_name(), local_rank))) {
    const auto [node, is_new] = numbers.try_emplace({split(place, ' ').front(), seen[place]++}, nodes.size());
    if (is_new) nodes.emplace_back();
    nodes[node->second].push_back(rank++);
  }
  for (const std::vector<int>& node : nodes) {
    if (node.size() == nodes.front().size()) continue;
    throw InputError(
        "model.shard: node needs the same number of workers on each node, but rank 0's has {} and rank {}'s "
        "has {}; use model.shard: true",
        nodes.front().size(), node.front(), node.size());
  }
  return nodes;
}

}  // namespace

Sharding::Sharding(Group& all, ShardScope scope, int local_rank)
    : all_(all), shards_(owned_.emplace_back(make_lone_group()).get()), replicas_(&all) {
  if (scope == ShardScope::all) std::swap(shards_, replicas_);
  if (scope != ShardScope::node) return;
  const std::vector<std::vector<int>> nodes = ranks_by_node(all, local_rank);
  if (nodes.size() == 1) std::swap(shards_, replicas_);
  if (nodes.size() == 1 || nodes.front().size() == 1) return;

  const std::vector<int>& own = *std::ranges::find_if(
      nodes, [&](const std::vector<int>& node) { return std::ranges::count(node, all.rank()) > 0; });
  shards_ = owned_.emplace_back(all.split({"shards", own})).get();
  std::vector<int> alike;
  alike.reserve(nodes.size());
  for (const std::vector<int>& node : nodes) alike.push_back(node[shards_->rank()]);
  replicas_ = owned_.emplace_back(all.split({"replicas", alike})).get();
  rescuers_ =
      owned_.emplace_back(all.split({"rescuers", own, /*is_only_for_host_tensors=*/true, rescue_timeout}))
          .get();
}

int Sharding::count_rescuers(bool is_rescuer) {
  const at::Tensor count = at::zeros({1}, at::kInt).fill_(is_rescuer ? 1 : 0);
  rescuers_->all_reduce(count);
  return count.item<int>();
}

void Sharding::do_together(const std::function<void()>& work) {
  if (rescuers_ == nullptr) return work();
  const activity::Patience patience;
  if (count_rescuers(false) > 0) throw LostPeer("another rank of this node has lost a peer");
  is_at_work_ = true;
  work();
  is_at_work_ = false;
}

void Sharding::rescue_together(const std::function<void(Group&)>& save) {
  if (rescuers_ == nullptr || is_at_work_) return;
  for (Group* group : {&all_, shards_, replicas_}) group->abort();
  const activity::Patience patience;
  while (count_rescuers(true) < rescuers_->size()) activity::tick();
  save(*rescuers_);
}

}  // namespace lockstep
