#pragma once

#include <functional>
#include <memory>

#include <ATen/core/Tensor.h>

#include "common/files.hpp"
#include "common/rank_environment.hpp"

namespace lockstep {

struct Rendezvous;

/// The ranks of a job. All must call the same collectives in the same order.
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

  /// Starts to replace `tensor` by its sum over all ranks.
  [[nodiscard]] virtual Wait all_reduce_async(const at::Tensor& tensor) = 0;
  /// Replaces `tensor` by that rank's.
  virtual void broadcast_from(int rank, const at::Tensor& tensor) = 0;

  /// Returns once this sum and all before it are known to be right.
  virtual void all_reduce(const at::Tensor& tensor) { all_reduce_async(tensor)(); }
  /// Fills each rank's equal slice of `tensor` from that rank.
  virtual void all_gather(const at::Tensor& tensor);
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

/// Meets the other ranks. A job of one worker opens no socket.
std::unique_ptr<Group> join_group(const RankEnvironment& place);

}  // namespace lockstep
