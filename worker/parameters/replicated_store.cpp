#include "worker/parameters/buckets.hpp"
#include "worker/parameters/flat_buffers.hpp"
#include "worker/parameters/parameter_store.hpp"
#include "worker/parameters/shards.hpp"

namespace lockstep {
namespace {

std::vector<std::size_t> later_starts(std::span<const ParameterSet> sets) {
  std::vector<std::size_t> starts;
  for (const ParameterSet& set : sets.subspan(1)) starts.push_back(set.first);
  return starts;
}

std::vector<NamedTensor> by_first_names(std::span<const Parameter> parameters) {
  std::vector<NamedTensor> named;
  for (const Parameter& parameter : parameters) named.push_back({parameter.names.front(), parameter.value});
  return named;
}

class ReplicatedStore final : public ParameterStore {
 public:
  ReplicatedStore(const ModelTensors& tensors, Group& group, const StoreOptions& options)
      : group_(group),
        kernels_(*options.execution.kernels),
        shards_(group, options.shards_optimizer),
        parameters_(allocate_compact(tensors.trained, options.device, kernels_), options.device,
                    shards_.count(), options.trains, later_starts(tensors.sets)),
        buffers_(tensors.buffers, options.device, /*change=*/true),
        frozen_(by_first_names(allocate_compact(tensors.frozen, options.device, kernels_)), options.device,
                /*change=*/false),
        sets_(tensors.sets.size()),
        saves_frozen_(tensors.saves_frozen) {
    if (options.trains)
      buckets_.emplace(parameters_, group, GradientBuckets::default_bytes, options.sent_gradient_type);
    parameters_.keep_narrow_copies(options.execution);
    for (const CompactMatrix* matrix : tensors.matrices())
      std::ranges::move(matrix->tensors(), std::back_inserter(compact_));
    for (const Parameter& it : tensors.frozen) {
      if (it.narrow && options.execution.keeps_narrow_weights()) it.narrow->keep(frozen_.kept());
    }
  }

  const FlatParameters& local() const override { return parameters_; }
  Slice updated_slice() const override { return shards_.own(); }
  bool is_whole_on_each_rank() const override { return !shards_.is_split(); }

  void train_only(const std::vector<bool>& blocks) override {
    for (const Segment& segment : parameters_.segments()) {
      const Parameter& parameter = segment.parameter;
      parameter.value.requires_grad_(parameter.block < 0 || blocks.at(parameter.block));
    }
    buckets_->recount();
  }

  void backward(const at::Tensor& loss, bool last) override { buckets_->backward(loss, last); }
  void reduce_gradients() override { buckets_->finish(); }

  // Ranks with other thread counts may round a norm differently, so only rank 0's counts.
  at::Tensor gradient_norm_terms() const override {
    const at::Tensor norms = parameters_.gradient_norms(kernels_);
    return group_.is_rank_zero() ? norms : norms.zero_();
  }

  void discard_step() override {
    parameters_.gradients().zero_();
    buffers_.restore();
  }

  void share_buffers() override {
    if (buffers_.live().numel() > 0) group_.broadcast(buffers_.live());
  }

  void commit_step() override {
    buffers_.commit();
    shards_.exchange(parameters_.values());
  }

  std::vector<NamedTensor> model_tensors() const override {
    std::vector<NamedTensor> all = parameters_.named_views(parameters_.values(), "", 0);
    std::ranges::copy(buffers_.named_views(), std::back_inserter(all));
    if (saves_frozen_) std::ranges::copy(frozen_.named_views(), std::back_inserter(all));
    return all;
  }

  std::vector<NamedTensor> auxiliary_tensors() const override {
    std::vector<NamedTensor> all;
    for (std::size_t set = 1; set < sets_; ++set)
      std::ranges::move(parameters_.named_views(parameters_.values(), "", set), std::back_inserter(all));
    return all;
  }

  void broadcast_loaded() override {
    group_.barrier();  // a download may take longer than NCCL waits
    for (const at::Tensor& flat : {parameters_.values(), buffers_.kept(), frozen_.kept()}) {
      if (flat.numel() > 0) group_.broadcast(flat);
      note_change(flat);
    }
    for (const at::Tensor& tensor : compact_) group_.broadcast(tensor.view(at::kByte));
    buffers_.restore();
  }

  std::vector<at::Tensor> make_whole_state(const std::vector<at::Tensor>& own) const override {
    return shards_.make_whole(own);
  }
  void scatter_state(const std::vector<at::Tensor>& whole,
                     const std::vector<at::Tensor>& own) const override {
    shards_.distribute(whole, own);
  }
  std::vector<at::Tensor> gather_state(const std::vector<at::Tensor>& own) const override {
    return shards_.collect(own);
  }

 private:
  Group& group_;
  const Kernels& kernels_;
  Shards shards_;
  FlatParameters parameters_;
  FlatBuffers buffers_;
  FlatBuffers frozen_;
  std::vector<at::Tensor> compact_;
  std::size_t sets_;
  bool saves_frozen_;
  std::optional<GradientBuckets> buckets_;
};

}  // namespace

std::unique_ptr<ParameterStore> make_replicated_store(const ModelTensors& tensors, Group& group,
                                                      const StoreOptions& options) {
  return std::make_unique<ReplicatedStore>(tensors, group, options);
}

}  // namespace lockstep
