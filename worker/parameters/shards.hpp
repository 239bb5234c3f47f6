#pragma once

#include "worker/distributed/group.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// Which part of the flat buffers this rank updates, and keeps optimizer state for: all, or with
/// `optimizer.shard` an equal slice (ZeRO stage 1). Checkpoints hold whole buffers either way. All ranks must
/// make the same calls.
class Shards {
 public:
  Shards(Group& group, bool split) : group_(group), count_(split ? group.size() : 1) {}

  int count() const { return count_; }
  bool is_split() const { return count_ > 1; }
  Slice own() const { return {is_split() ? group_.rank() : 0, count_}; }

  /// Gives every rank the slices of `values` that the others have updated.
  void exchange(const at::Tensor& values) const;

  /// On rank 0, whole buffers to load into: `own` itself, or uninitialised ones on the host.
  std::vector<at::Tensor> make_whole(const std::vector<at::Tensor>& own) const;
  /// Fills each rank's `own` from rank 0's `whole`.
  void distribute(const std::vector<at::Tensor>& whole, const std::vector<at::Tensor>& own) const;
  /// Gathers every rank's `own` into whole buffers. Only rank 0 gets buffers.
  std::vector<at::Tensor> collect(const std::vector<at::Tensor>& own) const;

 private:
  /// A piece of one rank's buffer.
  struct Bucket {
    int rank;
    std::int64_t in_own;
    std::int64_t in_whole;
    at::Tensor carrier;  ///< of its size
  };

  /// Of each rank's buffer. They differ where not all parameters have that kind of state.
  std::vector<std::int64_t> sizes_of(const at::Tensor& own) const;
  void for_each_bucket(const at::Tensor& own, const std::function<void(const Bucket&)>& move) const;

  Group& group_;
  int count_;
};

}  // namespace lockstep
