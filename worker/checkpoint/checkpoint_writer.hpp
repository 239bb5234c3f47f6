#pragma once

#include <functional>
#include <future>

#include "worker/checkpoint/snapshot.hpp"

namespace lockstep {

/// Which of a replica's ranks write its checkpoints.
struct Writers {
  std::vector<int> ranks{0};  ///< rank 0 is the first
  int on_this_host = 1;
  bool may_copy = true;  ///< false: the state must never be in one process
};

/// Commits checkpoints, one at a time and in order. Each rank of a replica has one of these. The writers
/// among them write a part each, and rank 0 commits the folder once all parts are there. A write's error
/// comes out of a later call.
class CheckpointWriter {
 public:
  /// On rank 0, `before_commit` makes durable whatever a checkpoint must not outlive. It runs on the writing
  /// thread.
  CheckpointWriter(RunFolder folder, std::int64_t keep, Writers writers, std::function<void()> before_commit);
  CheckpointWriter(const CheckpointWriter&) = delete;
  CheckpointWriter& operator=(const CheckpointWriter&) = delete;
  ~CheckpointWriter();

  enum class Timing {
    skipped,     ///< there is nothing to write
    background,  ///< from a copy, while training goes on, if the host has room for that
    at_once,     ///< from the live tensors, and rank 0 returns once the checkpoint is on the disk
  };

  /// A collective of the replica's ranks, which first waits for the write before. Only rank 0's timing, files
  /// and record count.
  void write(Group& group, const Snapshot& snapshot, Timing timing);
  /// A collective of those ranks too.
  void wait(Group& group);
  /// Throws if a write has failed.
  void check();

  /// The longest time that a write has taken.
  double longest_seconds() const { return longest_seconds_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// One writer's share of one checkpoint.
  struct Part {
    std::size_t writer = 0;
    std::vector<TensorFile> tensors{};
    RowSources sources{};
    RunState state{};
    Clock::time_point began = Clock::now();
    Components written{};
    // Only rank 0's has these:
    std::unique_ptr<StagedFolder> folder{};
    FileSet files{};
  };

  bool has_room_to_copy(const Part& part) const;
  void write_tensors(Part& part) const;
  Components await_other_parts(const Part& part) const;
  void commit(Part& part);
  void wait_for_own();

  RunFolder folder_;
  std::int64_t keep_;
  Writers writers_;
  std::function<void()> before_commit_;
  std::atomic<double> longest_seconds_ = 0;
  std::atomic<bool> is_ending_ = false;
  std::future<void> writing_;  ///< last, so that its destructor waits while the rest still exists
};

}  // namespace lockstep
