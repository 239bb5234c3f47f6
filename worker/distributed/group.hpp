#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include <ATen/core/Tensor.h>

#include "common/files.hpp"
#include "common/rank_environment.hpp"

namespace lockstep {

struct Rendezvous;

/// A size at which a collective's latency no longer counts, as DDP has it.
inline constexpr std::int64_t usual_bucket_bytes = 25 << 20;

/// Some of a group's ranks.
struct Subgroup {
  std::string name;        ///< which no other subgroup with the same first rank has
  std::vector<int> ranks;  ///< in the order of their new ranks
  bool is_only_for_host_tensors = false;
  std::optional<std::chrono::minutes> timeout{};  ///< of a collective on the host
};

/// The ranks of a job, or some of them. All must call the same collectives in the same order.
class Group {
 public:
  /// Waits for a collective that is under way. On a GPU it may be only the later kernels that wait.
  using Wait = std::function<void()>;

  Group(int rank, int size) : rank_(rank), size_(size) {}
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  virtual ~Group() = default;

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Rank 0 alone reads weights and the clock, and writes the run folder.
  bool is_rank_zero() const { return rank_ == 0; }

  /// How the ranks met; null if there is only one.
  virtual const Rendezvous* rendezvous() const { return nullptr; }
  /// What carries the device's tensors; empty if nothing does.
  virtual std::string backend() const { return {}; }
  /// After a LostPeer: whether rank 0's process still answers. It is no collective.
  virtual bool is_rank_zero_alive() { return true; }

  /// After a LostPeer: ends the device's collectives that are still under way. It takes none afterwards.
  virtual void abort() {}

  /// Starts to replace `tensor` by its sum over all ranks.
  [[nodiscard]] virtual Wait all_reduce_async(const at::Tensor& tensor) = 0;
  /// Replaces `tensor` by that rank's.
  virtual void broadcast_from(int rank, const at::Tensor& tensor) = 0;

  /// Starts to fill each rank's slice of `tensor` from that rank.
  [[nodiscard]] virtual Wait all_gather_async(const at::Tensor& tensor);
  /// Starts to replace this rank's slice of `tensor` by its sum over all ranks. The rest is then undefined.
  /// Gloo can do that only by an all-reduce.
  [[nodiscard]] virtual Wait reduce_scatter_async(const at::Tensor& tensor) {
    return all_reduce_async(tensor);
  }
  /// For bytes on the host. Each has a part for every rank, of those sizes, end to end.
  virtual void all_to_all(const at::Tensor& received, const std::vector<std::int64_t>& received_sizes,
                          const at::Tensor& sent, const std::vector<std::int64_t>& sent_sizes);
  /// A collective of those ranks, of which this must be one. The result must not outlive this group.
  virtual std::unique_ptr<Group> split(const Subgroup& subgroup);

  /// That rank's equal slice of a contiguous tensor.
  at::Tensor slice_of(const at::Tensor& tensor, int rank) const { return tensor.view({size_, -1})[rank]; }
  /// Returns once this sum and all before it are known to be right.
  virtual void all_reduce(const at::Tensor& tensor) { all_reduce_async(tensor)(); }
  void broadcast(const at::Tensor& tensor) { broadcast_from(0, tensor); }
  /// That rank's text.
  std::string broadcast_text(const std::string& text, int rank = 0);
  void broadcast_files(FileSet& files);
  /// Every rank's text, by rank.
  std::vector<std::string> gather_texts(const std::string& own);
  /// Whether any rank says yes.
  bool any(bool yes);
  void barrier() { any(false); }

 private:
  int rank_;
  int size_;
};

/// A group of this rank alone.
std::unique_ptr<Group> make_lone_group();

/// Meets the other ranks. A job of one worker opens no socket.
std::unique_ptr<Group> join_group(const RankEnvironment& place);

}  // namespace lockstep
