#pragma once

#include <functional>

#include "worker/optim/state_buffers.hpp"

namespace lockstep {

/// Every optimizer, with PyTorch's arithmetic, in fused passes over the flat buffers.
class Optimizer {
 public:
  using Range = FlatRange;
  /// How one segment is updated.
  struct Update {
    std::int64_t step = 0;  ///< its own count of updates, from 1
    double rate = 0;
    double peak_rate = 0;
    double divisor = 1;  ///< of its gradients
    bool decays = true;

    auto operator<=>(const Update&) const = default;
  };
  /// Nothing for a segment that stays as it is, with its state.
  using Plan = std::function<std::optional<Update>(const Segment&)>;
  /// Is given a range of one segment that has just been updated, and its values before.
  using Watcher = std::function<void(const Range& range, const at::Tensor& before)>;

  /// The most elements in such a range: on a CPU few enough to be in the cache still, and on a GPU enough
  /// to outlast their launches.
  static std::int64_t watched_run(const at::Tensor& buffer) { return buffer.is_cpu() ? 1 << 18 : 1 << 25; }

  /// It updates, and has state for, only what this rank owns of the parameters.
  Optimizer(OptimizerConfig config, const FlatParameters& parameters, const Kernels& kernels);

  /// The same elements in ranges of at most 2^30, as some of LibTorch's fused kernels index with `int`.
  static std::vector<Range> cut_for_libtorch(std::span<const Range> ranges);

  /// Makes one update, and zeroes the gradients.
  void update(const Plan& plan);
  /// The next update goes segment by segment, to the same result.
  void watch_next_update(Watcher watcher) { watcher_ = std::move(watcher); }

  const StateBuffers& state() const { return state_; }

 private:
  double decay_of(const Update& update) const;
  /// The ranges' state is all in 8 bits, or all in fp32, and none is sharded only in part.
  void apply(const Update& update, std::span<const Range> ranges) const;
  /// As apply(), and it zeroes those gradients.
  void run_kernel(const Update& update, const Range& range) const;

  OptimizerConfig config_;
  const FlatParameters& parameters_;
  const Kernels& kernels_;
  Kernels::AdamKernel kernel_;  ///< null where LibTorch's optimizers are used
  StateBuffers state_;
  Watcher watcher_;
};

}  // namespace lockstep
