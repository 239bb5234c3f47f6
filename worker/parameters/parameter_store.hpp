#pragma once

#include "worker/distributed/group.hpp"
#include "worker/parameters/flat_parameters.hpp"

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

/// Owns a run's weights and gradients on this rank, and keeps the ranks' copies in step. All ranks must make
/// the same calls in the same order, but for backward(), which a rank calls once for each of its passes.
class ParameterStore {
 public:
  virtual ~ParameterStore() = default;

  /// What this rank holds of the trained parameters and their gradients.
  virtual const FlatParameters& local() const = 0;
  /// The part of local() that this rank updates, and keeps optimizer state for.
  virtual Slice updated_slice() const = 0;
  /// Whether each rank has all that a checkpoint holds, and so can save one when its peers are gone.
  virtual bool is_whole_on_each_rank() const = 0;

  // A step, in this order.

  /// From now on, of the parameters in transformer blocks only those of these blocks get gradients.
  virtual void train_only(const std::vector<bool>& blocks) = 0;
  /// Adds the gradients of `loss`. In the step's `last` pass, their sum over the ranks starts meanwhile.
  virtual void backward(const at::Tensor& loss, bool last) = 0;
  /// Completes that sum, also on a rank that ran no pass.
  virtual void reduce_gradients() = 0;
  /// This rank's term of each set's gradient norm: [sets], fp64, on the device. The sum over the ranks is the
  /// norm.
  virtual at::Tensor gradient_norm_terms() const = 0;
  /// Ends a step that makes no update, or that is to be redone: drops its gradients and its changes to
  /// buffers.
  virtual void discard_step() = 0;
  /// Gives all ranks rank 0's buffers, as DDP does.
  virtual void share_buffers() = 0;
  /// Ends a step once the optimizer has updated updated_slice().
  virtual void commit_step() = 0;

  // Saving and loading, through rank 0.

  /// Views of all that a checkpoint's weights file holds.
  virtual std::vector<NamedTensor> model_tensors() const = 0;
  /// Views of the parameters of all sets but the first.
  virtual std::vector<NamedTensor> auxiliary_tensors() const = 0;
  /// Gives every rank what rank 0 has loaded into those views, and into the frozen tensors.
  virtual void broadcast_loaded() = 0;
  /// The next three take a rank's buffers of optimizer state for updated_slice(). Rank 0 gets buffers for
  /// all parameters to load into, which have those of the slices end to end, and may be its `own`.
  virtual std::vector<at::Tensor> make_whole_state(const std::vector<at::Tensor>& own) const = 0;
  virtual void scatter_state(const std::vector<at::Tensor>& whole,
                             const std::vector<at::Tensor>& own) const = 0;
  virtual std::vector<at::Tensor> gather_state(const std::vector<at::Tensor>& own) const = 0;
};

struct StoreOptions {
  at::Device device = at::kCPU;
  Execution execution{};
  bool trains = true;             ///< false: there are no gradients, and no steps
  bool shards_optimizer = false;  ///< each rank updates an equal slice (ZeRO stage 1)
  at::ScalarType sent_gradient_type = at::kFloat;
};

/// A collective: gives every rank's matrices the forms of rank 0's, before a store is made.
void share_forms(const ModelTensors& tensors, Group& group);

/// Every rank holds all weights. It rebinds the tensors, and keeps a reference to the group.
std::unique_ptr<ParameterStore> make_replicated_store(const ModelTensors& tensors, Group& group,
                                                      const StoreOptions& options);

}  // namespace lockstep
