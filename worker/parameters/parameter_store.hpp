#pragma once

#include "worker/distributed/sharding.hpp"
#include "worker/parameters/block_lender.hpp"
#include "worker/parameters/flat_buffers.hpp"

namespace lockstep {

/// Parameters that are clipped together, and have a rate of their own. Only a run's first set is its model.
struct ParameterSet {
  std::size_t first = 0;         ///< its first parameter's index
  std::optional<double> rate{};  ///< at the peak; by default optimizer.lr
  bool decays = true;
};

/// The tensors of a run, before a ParameterStore gives them memory on the device.
struct ModelTensors {
  std::vector<Parameter> trained;  ///< about in the order of the forward pass
  std::vector<ParameterSet> sets{1};
  std::vector<NamedTensor> buffers{};  ///< that forward passes may change
  std::vector<Parameter> frozen{};
  bool saves_frozen = true;  ///< in checkpoints

  /// Those of all parameters that may be compact. Only in a store that never trains may a `trained` one be.
  std::vector<CompactMatrix*> matrices() const;
};

struct StoreOptions {
  at::Device device = at::kCPU;
  Execution execution{};
  bool trains = true;  ///< false: there are no gradients, and no steps
  /// A replica's ranks share the blocks' matrices and their gradients (ZeRO stage 3), and not only the
  /// optimizer's state (stage 1). Beside frozen ones, all that is trained stays whole.
  bool shards_blocks = false;
  bool sums_whole_gradients = false;  ///< also those that this rank holds, but does not update
  at::ScalarType sent_gradient_type = at::kFloat;
};

/// Owns a run's weights and gradients on this rank, and keeps the ranks' copies and shards in step. All ranks
/// must make the same calls in the same order, but for backward(), which a rank calls once for each of its
/// passes.
class ParameterStore {
 public:
  /// It rebinds the tensors, and keeps a reference to the sharding.
  ParameterStore(const ModelTensors& tensors, const Sharding& sharding, const StoreOptions& options);

  /// What this rank holds of the trained parameters and their gradients.
  const FlatParameters& local() const { return parameters_; }
  bool shards_blocks() const { return lender_.has_value(); }
  /// For the other ranks' shards, so far. On a GPU that includes waiting for this rank's own kernels.
  double seconds_waited() const { return lender_ ? lender_->seconds_waited() : 0; }

  // A step, in this order.

  /// From now on, of the parameters in transformer blocks only those of these blocks get gradients.
  void train_only(const std::vector<bool>& blocks);
  /// Adds the gradients of `loss`. In the step's `last` pass, their sum over the ranks may start meanwhile.
  void backward(const at::Tensor& loss, bool last);
  /// Call after any passes, forward or backward, and before any other collective.
  void finish_passes();
  /// Completes that sum, also on a rank that ran no pass.
  void reduce_gradients();
  /// This rank's term of each set's squared gradient norm: [sets], fp64, on the device.
  at::Tensor gradient_squares() const;
  /// Ends a step that makes no update, or that is to be redone: drops its gradients and its changes to
  /// buffers.
  void discard_step();
  /// Gives all ranks rank 0's buffers, as DDP does.
  void share_buffers();
  /// Ends a step once the optimizer has updated what this rank owns.
  void commit_step();

  // Saving and loading. A tensor that is in sharded() is a placeholder here, and any other a view.

  ShardedTensors& sharded() { return sharded_; }
  /// A collective: rank 0 does the `work`, in which it can reach what is sharded.
  void on_rank_zero(const std::function<void()>& work);
  /// All that a checkpoint's weights file holds.
  const std::vector<NamedTensor>& model_tensors() const { return model_tensors_; }
  /// The parameters of all sets but the first.
  const std::vector<NamedTensor>& auxiliary_tensors() const { return auxiliary_tensors_; }
  /// The whole tensors of which this rank has those pieces of optimizer state. Call it once.
  std::vector<NamedTensor> add_state(std::vector<Piece> pieces);
  /// Gives every rank its part of what rank 0 has loaded, of the frozen tensors too.
  void broadcast_loaded();

 private:
  void name_tensors(bool with_frozen);
  void sum_over_replicas();

  const Sharding& sharding_;
  StoreOptions options_;
  FlatParameters parameters_;
  FlatBuffers buffers_;
  FlatBuffers frozen_;
  std::vector<at::Tensor> compact_;
  ShardedTensors sharded_;
  std::optional<BlockLender> lender_;
  std::optional<GradientBuckets> buckets_;
  at::Tensor replica_carrier_;  ///< for gradients that go to other nodes in another type
  std::vector<NamedTensor> model_tensors_;
  std::vector<NamedTensor> auxiliary_tensors_;
};

/// A collective: gives every rank's matrices the forms of rank 0's, before a store is made.
void share_forms(const ModelTensors& tensors, Group& group);

}  // namespace lockstep
