#pragma once

#include <functional>
#include <future>

#include "worker/checkpoint/snapshot.hpp"

namespace lockstep {

/// Commits checkpoints, one at a time and in order. A write's error comes out of a later call.
class CheckpointWriter {
 public:
  /// `before_commit` makes durable whatever a checkpoint must not outlive. It runs on the writing thread.
  CheckpointWriter(RunFolder folder, std::int64_t keep, std::function<void()> before_commit)
      : folder_(std::move(folder)), keep_(keep), before_commit_(std::move(before_commit)) {}

  /// Copies the tensors, and writes the copy while training goes on. Waits only for the write before.
  void start(Snapshot snapshot);
  /// Writes from the live tensors, for when training is over and a copy would only take memory.
  void write_now(const Snapshot& snapshot);

  /// Throws if a write has failed.
  void check();
  void wait();

  /// The longest time that a write has taken.
  double longest_seconds() const { return longest_seconds_; }

 private:
  void write(const Snapshot& snapshot);

  RunFolder folder_;
  std::int64_t keep_;
  std::function<void()> before_commit_;
  std::atomic<double> longest_seconds_ = 0;
  std::future<void> writing_;  ///< last, so that its destructor waits while the rest still exists
};

}  // namespace lockstep
