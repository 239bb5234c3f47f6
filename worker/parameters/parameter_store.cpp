#include "worker/parameters/parameter_store.hpp"

#include <algorithm>
#include <sstream>

namespace lockstep {
namespace {

StoreOptions settled(StoreOptions options, const Sharding& sharding, const ModelTensors& tensors) {
  const auto has_matrix = [](const std::vector<Parameter>& parameters) {
    return std::ranges::any_of(parameters, &Parameter::is_block_matrix);
  };
  options.shards_blocks = options.shards_blocks && sharding.is_split() &&
                          has_matrix(tensors.frozen.empty() ? tensors.trained : tensors.frozen);
  return options;
}

/// Whether it is sharded as bytes, in the form that it has.
bool is_fixed_shard(const Parameter& parameter, const StoreOptions& options) {
  return options.shards_blocks && parameter.is_block_matrix() && (parameter.frozen || parameter.is_compact());
}

/// Gives the compact ones that stay whole their memory, and returns those that go into a flat buffer.
std::vector<Parameter> left_to_flatten(std::vector<Parameter> parameters, const StoreOptions& options) {
  std::erase_if(parameters, [&](const Parameter& it) { return is_fixed_shard(it, options); });
  return allocate_compact(parameters, options.device, *options.execution.kernels);
}

FlatOptions flat_options(const ModelTensors& tensors, const Group& shards, const StoreOptions& options) {
  FlatOptions flat{options.trains, shards.rank(), shards.size(),
                   options.shards_blocks && tensors.frozen.empty()};
  for (const ParameterSet& set : std::span(tensors.sets).subspan(1)) flat.set_starts.push_back(set.first);
  return flat;
}

std::vector<NamedTensor> by_first_names(std::span<const Parameter> parameters) {
  std::vector<NamedTensor> named;
  for (const Parameter& parameter : parameters) named.push_back({parameter.names.front(), parameter.value});
  return named;
}

}  // namespace

std::vector<CompactMatrix*> ModelTensors::matrices() const {
  std::vector<CompactMatrix*> all;
  for (const auto* parameters : {&trained, &frozen}) {
    for (const Parameter& parameter : *parameters) {
      if (parameter.compact) all.push_back(parameter.compact.get());
    }
  }
  return all;
}

ParameterStore::ParameterStore(const ModelTensors& tensors, const Sharding& sharding,
                               const StoreOptions& options)
    : sharding_(sharding),
      options_(settled(options, sharding, tensors)),
      parameters_(left_to_flatten(tensors.trained, options_), options.device,
                  flat_options(tensors, sharding.shards(), options_)),
      buffers_(tensors.buffers, options.device, /*change=*/true),
      frozen_(by_first_names(left_to_flatten(tensors.frozen, options_)), options.device, /*change=*/false) {
  parameters_.keep_narrow_copies(options.execution);
  std::vector<Parameter> fixed;
  for (const auto* parameters : {&tensors.trained, &tensors.frozen}) {
    for (const Parameter& it : *parameters) {
      if (is_fixed_shard(it, options_)) {
        fixed.push_back(it);
      } else if (it.is_compact()) {
        std::ranges::move(it.compact->tensors(), std::back_inserter(compact_));
      } else if (it.frozen && it.narrow && options.execution.keeps_narrow_weights()) {
        it.narrow->keep(frozen_.kept());
      }
    }
  }
  const at::ScalarType sent_type = options.sent_gradient_type;
  if (options_.shards_blocks) {
    lender_.emplace(parameters_, fixed, sharded_,
                    GradientSum{sharding.shards(), /*scatters=*/true, sent_type}, options.execution);
  }
  name_tensors(tensors.saves_frozen);
  if (!options.trains) return;
  buckets_.emplace(parameters_, GradientSum{sharding.is_split() ? sharding.shards() : sharding.replicas(),
                                            sharding.is_split() && !options.sums_whole_gradients, sent_type});
  if (sharding.is_split() && sharding.replicas().size() > 1 && sent_type != at::kFloat) {
    replica_carrier_ = parameters_.values().new_empty(
        {std::min(parameters_.values().numel(), usual_bucket_bytes)}, sent_type);
  }
}

void ParameterStore::name_tensors(bool with_frozen) {
  for (const Segment& segment : parameters_.segments()) {
    const Parameter& parameter = segment.parameter;
    std::vector<NamedTensor>& named = segment.set == 0 ? model_tensors_ : auxiliary_tensors_;
    if (!segment.is_sharded) {
      std::ranges::move(split_by_name(parameter, parameter.value), std::back_inserter(named));
      continue;
    }
    for (Piece& piece : split_by_name(parameter, segment.owned.of(parameters_.values()), segment.first_owned))
      named.push_back(sharded_.add(std::move(piece)));
  }
  std::ranges::copy(buffers_.named_views(), std::back_inserter(model_tensors_));
  if (with_frozen) std::ranges::copy(frozen_.named_views(), std::back_inserter(model_tensors_));
}

void ParameterStore::train_only(const std::vector<bool>& blocks) {
  for (const Segment& segment : parameters_.segments()) {
    const Parameter& parameter = segment.parameter;
    parameter.value.requires_grad_(parameter.block < 0 || blocks.at(parameter.block));
  }
  buckets_->recount();
}

// Among a lender's collectives, a bucket would leave at another point on each rank.
void ParameterStore::backward(const at::Tensor& loss, bool last) {
  if (!lender_) return buckets_->backward(loss, last);
  lender_->backward([&] { buckets_->backward(loss, /*last=*/false); });
}

void ParameterStore::finish_passes() {
  if (lender_) lender_->finish_passes();
}

void ParameterStore::reduce_gradients() {
  finish_passes();
  buckets_->finish();
  if (sharding_.is_split() && sharding_.replicas().size() > 1) sum_over_replicas();
}

// The host waits for each sum, so that no kernel is queued behind a lost node.
void ParameterStore::sum_over_replicas() {
  std::vector<FlatRange> ranges;
  for (const Bucket& bucket : parameters_.buckets()) {
    if (parameters_.trains(bucket))
      ranges.push_back(options_.sums_whole_gradients ? bucket.held : bucket.owned);
  }
  for (const FlatRange& range : joined(std::move(ranges))) {
    const at::Tensor gradients = range.of(parameters_.gradients());
    if (!replica_carrier_.defined()) {
      sharding_.replicas().all_reduce(gradients);
      continue;
    }
    for (const at::Tensor& part : gradients.split(replica_carrier_.numel())) {
      const at::Tensor sent = replica_carrier_.narrow(0, 0, part.numel()).copy_(part);
      sharding_.replicas().all_reduce(sent);
      part.copy_(sent);
    }
  }
}

// Ranks with other thread counts may round a norm differently, so only one replica's counts.
at::Tensor ParameterStore::gradient_squares() const {
  const at::Tensor squares = parameters_.gradient_squares(*options_.execution.kernels);
  return sharding_.is_in_first_replica() ? squares : squares.zero_();
}

void ParameterStore::discard_step() {
  parameters_.gradients().zero_();
  buffers_.restore();
}

void ParameterStore::share_buffers() {
  if (buffers_.live().numel() > 0) sharding_.all().broadcast(buffers_.live());
}

void ParameterStore::commit_step() {
  buffers_.commit();
  if (!sharding_.is_split()) return;
  if (lender_) lender_->drop_gathered();
  std::vector<Group::Wait> gathers;
  for (const Bucket& bucket : parameters_.buckets()) {
    if (!bucket.is_sharded)
      gathers.push_back(sharding_.shards().all_gather_async(bucket.held.of(parameters_.values())));
  }
  for (const Group::Wait& wait : gathers) wait();
  note_change(parameters_.values());
}

void ParameterStore::on_rank_zero(const std::function<void()>& work) {
  sharded_.serve_during(sharding_.shards(), [&] {
    if (sharding_.all().is_rank_zero()) work();
  });
}

std::vector<NamedTensor> ParameterStore::add_state(std::vector<Piece> pieces) {
  std::vector<NamedTensor> named;
  named.reserve(pieces.size());
  for (Piece& piece : pieces) {
    named.push_back(sharding_.is_split() ? sharded_.add(std::move(piece))
                                         : NamedTensor{piece.name, piece.values.view(piece.shape)});
  }
  return named;
}

void ParameterStore::broadcast_loaded() {
  Group& all = sharding_.all();
  all.barrier();  // a download may take longer than NCCL waits
  const auto send = [](Group& group, const at::Tensor& tensor) {
    if (tensor.numel() > 0) group.broadcast(tensor);
    note_change(tensor);
  };
  const at::Tensor& values = parameters_.values();
  for (const at::Tensor& flat : {parameters_.unsharded().of(values), buffers_.kept(), frozen_.kept()})
    send(all, flat);
  for (const at::Tensor& tensor : compact_) send(all, tensor.view(at::kByte));
  buffers_.restore();
  if (!lender_) return;
  send(sharding_.replicas(), values.slice(0, parameters_.unsharded().end));
  for (const at::Tensor& shard : lender_->fixed_shards()) send(sharding_.replicas(), shard);
  lender_->drop_gathered();
}

void share_forms(const ModelTensors& tensors, Group& group) {
  std::ostringstream own;
  for (const CompactMatrix* matrix : tensors.matrices())
    own << static_cast<int>(matrix->form.type) << ' ' << matrix->form.is_nf4 << ' ' << matrix->form.low_rank
        << ' ';
  std::istringstream shared(group.broadcast_text(own.str()));
  for (CompactMatrix* matrix : tensors.matrices()) {
    int type = 0;
    shared >> type >> matrix->form.is_nf4 >> matrix->form.low_rank;
    matrix->form.type = static_cast<at::ScalarType>(type);
  }
}

}  // namespace lockstep
