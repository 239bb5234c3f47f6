#pragma once

#include "common/config/choices.hpp"
#include "worker/distributed/group.hpp"

namespace lockstep {

/// How a job's ranks share the training state. A replica is a set of ranks that have one whole copy of it
/// between them: each rank alone, all ranks, or those of one node.
class Sharding {
 public:
  /// A collective. It keeps a reference to the group.
  explicit Sharding(Group& all, ShardScope scope = ShardScope::none, int local_rank = 0);

  Group& all() const { return all_; }
  /// The ranks of this one's replica.
  Group& shards() const { return *shards_; }
  /// The ranks that have the same shard as this one, one in each replica. Rank 0's replica is the first.
  Group& replicas() const { return *replicas_; }
  bool is_split() const { return shards_->size() > 1; }
  bool is_in_first_replica() const { return replicas_->is_rank_zero(); }

  // Where several replicas are split, one can save its state when a rank of another is lost. Its own ranks
  // must then be at the same step, though each learns of the loss at another time.

  /// Does an update or a save on all ranks of this replica, or on none of them and throws LostPeer. Of the
  /// groups, the `work` may use only shards().
  void do_together(const std::function<void()>& work);
  /// After a LostPeer: if there are such replicas, waits for the ranks of this one, and calls `save` with a
  /// group of them that no unfinished collective blocks. Throws LostPeer if one of them is gone.
  void rescue_together(const std::function<void(Group&)>& save);

 private:
  /// A collective: how many of this replica's ranks have met a LostPeer.
  int count_rescuers(bool is_rescuer);

  Group& all_;
  std::vector<std::unique_ptr<Group>> owned_;
  Group* shards_;
  Group* replicas_;
  Group* rescuers_ = nullptr;
  bool is_at_work_ = false;
};

}  // namespace lockstep
