#pragma once

#include "worker/parameters/buckets.hpp"
#include "worker/parameters/sharded_tensors.hpp"

namespace lockstep {

/// Gathers a block's sharded matrices ahead of their products, and reduce-scatters their gradients after
/// them, as FSDP does. The blocks take turns in two buffers, which are taken before training.
///
/// Ranks make different numbers of passes, yet must issue the same collectives. So they vote on each sweep, a
/// walk through one model's blocks, forward or backward. A rank that has no use for a sweep serves it anyway.
class BlockLender {
 public:
  /// Rebinds the sharded parameters of `flat`, and the `fixed` matrices, which are frozen or compact. Adds
  /// the fixed ones to `stored`. It keeps references to all but `fixed`.
  BlockLender(const FlatParameters& flat, std::span<const Parameter> fixed, ShardedTensors& stored,
              const GradientSum& sum, const Execution& execution);
  BlockLender(const BlockLender&) = delete;
  BlockLender& operator=(const BlockLender&) = delete;
  ~BlockLender();

  /// Runs a backward pass, in which blocks are gathered from the last to the first.
  void backward(const std::function<void()>& pass);
  /// A collective: serves the other ranks' passes until all have called this. The passes' gradients are then
  /// in the flat buffer. It also follows a pass that has thrown.
  void finish_passes();
  /// Call when the shards have changed, after finish_passes() or when all ranks have made the same passes.
  void drop_gathered();
  /// How long passes and finish_passes() have waited for the other ranks so far.
  double seconds_waited() const { return waited_.count(); }
  /// This rank's bytes of the fixed matrices.
  const std::vector<at::Tensor>& fixed_shards() const { return fixed_shards_; }

 private:
  /// A block's matrices of one kind.
  struct Part {
    at::Tensor own;
    at::Tensor whole;  ///< in the block's buffer, and in the type that is gathered
  };
  struct LentBlock {
    std::size_t model = 0;  ///< the set of its parameters
    const Bucket* bucket = nullptr;
    std::vector<Parameter> fixed{};
    std::vector<Part> parts{};
  };
  /// The memory of every second block.
  struct Slot {
    at::Tensor bytes;
    at::Tensor gradients;
    at::Tensor carrier;
    const LentBlock* holder = nullptr;
    std::vector<Group::Wait> gathers{};
    Group::Wait reduction{};
  };
  struct Sweep {
    std::size_t model = 0;
    int direction = 0;          ///< 1 for forward, -1 for backward, and 0 if there is no sweep
    std::ptrdiff_t place = -1;  ///< of the block in use, or just outside the model's

    bool is_like(const Sweep& other) const { return model == other.model && direction == other.direction; }
  };

  /// Returns how many of the slot's bytes are then `taken`.
  std::int64_t bind_trained(std::ptrdiff_t place);
  void bind_fixed(std::ptrdiff_t place, std::int64_t taken);
  /// `tensors` are the matrix's memory, under their names in `stored_`.
  void open_loan(const Parameter& parameter, std::ptrdiff_t place, const std::vector<NamedTensor>& tensors);

  Slot& slot_of(std::ptrdiff_t place) { return slots_[place % 2]; }
  bool is_in_sweep(std::ptrdiff_t place) const;
  void wait_for(const Group::Wait& collective);
  void use(std::ptrdiff_t place);
  /// A collective: finishes the sweep under way, and begins one that some rank wants, if any does.
  void agree_on_sweep(const Sweep& wanted);
  void advance();
  void finish_sweep();
  void start_gather(std::ptrdiff_t place);
  void start_reduction(std::ptrdiff_t place);

  const FlatParameters& flat_;
  ShardedTensors& stored_;
  GradientSum sum_;
  const Kernels& kernels_;
  at::ScalarType gathered_type_;  ///< of the parameters in `flat_`
  std::vector<LentBlock> blocks_;
  std::array<Slot, 2> slots_;
  std::vector<at::Tensor> fixed_shards_;
  std::vector<std::shared_ptr<Loan>> loans_;
  at::Tensor votes_;  ///< [models, 2]: for a sweep forward, and backward
  Sweep sweep_;
  std::chrono::duration<double> waited_{};
  int direction_ = 1;  ///< of this rank's pass
  const Loan* fetched_ = nullptr;
  bool has_staged_ = false;  ///< a matrix has been fetched or filled, perhaps in the gradients' memory
};

}  // namespace lockstep
