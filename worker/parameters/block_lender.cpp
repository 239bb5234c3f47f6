#include "worker/parameters/block_lender.hpp"

#include <algorithm>

#include <ATen/ops/zeros.h>
#include <c10/util/accumulate.h>
#include <boost/scope/defer.hpp>

#include "common/rounding.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t tensor_alignment = 256;

std::int64_t size_in_bytes(at::IntArrayRef shape, at::ScalarType type) {
  return c10::multiply_integers(shape) * static_cast<std::int64_t>(c10::elementSize(type));
}

/// Has `make` give a fixed matrix all its memory.
void allocate_fixed(const Parameter& parameter, const Kernels& kernels,
                    const CompactMatrix::MakeTensor& make) {
  if (parameter.is_compact()) return parameter.compact->allocate(make, kernels);
  parameter.value.set_data(make(parameter.value.sizes().vec(), at::kFloat));
}

/// It divides into aligned slices.
std::int64_t room_for_fixed(std::span<const Parameter> fixed, const Kernels& kernels, int slices) {
  std::int64_t bytes = 0;
  for (const Parameter& parameter : fixed) {
    allocate_fixed(parameter, kernels, [&](at::IntArrayRef shape, at::ScalarType type) {
      bytes += round_up(size_in_bytes(shape, type), tensor_alignment);
      return placeholder(shape, type);
    });
  }
  return round_up(bytes, tensor_alignment * slices);
}

}  // namespace

BlockLender::BlockLender(const FlatParameters& flat, std::span<const Parameter> fixed, ShardedTensors& stored,
                         const GradientSum& sum, const Execution& execution)
    : flat_(flat),
      stored_(stored),
      sum_(sum),
      kernels_(*execution.kernels),
      gathered_type_(flat.gradients().defined() ? execution.product_type : at::kFloat) {
  std::map<std::pair<std::size_t, std::int64_t>, LentBlock> by_place;
  for (const Bucket& bucket : flat.buckets()) {
    const std::int64_t block = flat.segments()[bucket.segments.front()].parameter.block;
    if (bucket.is_sharded) by_place[{bucket.set, block}] = {bucket.set, &bucket};
  }
  for (const Parameter& parameter : fixed) by_place[{0, parameter.block}].fixed.push_back(parameter);

  std::int64_t most_values = 0;
  std::int64_t most_bytes = 0;
  for (auto& [key, block] : by_place) {
    const std::int64_t values = block.bucket != nullptr ? block.bucket->size : 0;
    most_values = std::max(most_values, values);
    most_bytes = std::max(most_bytes, size_in_bytes({values}, gathered_type_) +
                                          room_for_fixed(block.fixed, kernels_, sum.group.size()));
    blocks_.push_back(std::move(block));
  }
  for (Slot& slot : slots_) {
    slot.bytes = flat.values().new_zeros({most_bytes}, at::kByte);
    slot.gradients = flat.values().new_zeros({flat.gradients().defined() ? most_values : 0});
    slot.carrier = sum.make_carrier(slot.gradients);
  }
  for (std::ptrdiff_t place = 0; place < std::ssize(blocks_); ++place) bind_fixed(place, bind_trained(place));
  votes_ = at::zeros({static_cast<std::int64_t>(blocks_.back().model) + 1, 2}, at::kLong);
}

BlockLender::~BlockLender() {
  for (const std::shared_ptr<Loan>& loan : loans_) *loan = {};
}

// A matrix that is gathered in 16 bits needs fp32 memory only to be loaded, and has its gradient's for that.
std::int64_t BlockLender::bind_trained(std::ptrdiff_t place) {
  LentBlock& block = blocks_[place];
  if (block.bucket == nullptr) return 0;
  const Slot& slot = slot_of(place);
  const at::Tensor bytes = slot.bytes.narrow(0, 0, size_in_bytes({block.bucket->size}, gathered_type_));
  const Part& part =
      block.parts.emplace_back(block.bucket->owned.of(flat_.values()), bytes.view(gathered_type_));
  const bool is_narrow = gathered_type_ != at::kFloat;
  for (const std::size_t index : block.bucket->segments) {
    const Segment& segment = flat_.segments()[index];
    const Parameter& parameter = segment.parameter;
    const at::Tensor& value = parameter.value;
    const auto view_in = [&](const at::Tensor& all) {
      return all.narrow(0, segment.offset, value.numel()).view(value.sizes());
    };
    value.set_data(view_in(is_narrow ? slot.gradients : part.whole));
    open_loan(parameter, place, split_by_name(parameter, value));
    if (is_narrow) parameter.loan->narrow = view_in(part.whole);
    if (!flat_.gradients().defined()) continue;
    value.requires_grad_(true);
    value.mutable_grad() = view_in(slot.gradients);
  }
  return bytes.numel();
}

void BlockLender::bind_fixed(std::ptrdiff_t place, std::int64_t taken) {
  LentBlock& block = blocks_[place];
  if (block.fixed.empty()) return;
  const Group& group = sum_.group;
  const at::Tensor whole =
      slot_of(place).bytes.narrow(0, taken, room_for_fixed(block.fixed, kernels_, group.size()));
  const at::Tensor own = fixed_shards_.emplace_back(whole.new_zeros({whole.numel() / group.size()}));
  block.parts.push_back({own, whole});
  const std::int64_t before = group.rank() * own.numel();
  for (std::int64_t offset = 0; const Parameter& parameter : block.fixed) {
    std::vector<NamedTensor> tensors;
    allocate_fixed(parameter, kernels_, [&](at::IntArrayRef shape, at::ScalarType type) {
      const at::Tensor bytes = whole.narrow(0, offset, size_in_bytes(shape, type));
      const std::string name = parameter.names.front() + " " + std::to_string(tensors.size());
      const std::int64_t ahead = offset - before;
      stored_.add(
          {name,
           {bytes.numel()},
           own.slice(0, std::max<std::int64_t>(ahead, 0), std::max<std::int64_t>(ahead + bytes.numel(), 0)),
           std::clamp<std::int64_t>(-ahead, 0, bytes.numel())});
      tensors.push_back({name, bytes});
      offset += round_up(bytes.numel(), tensor_alignment);
      return bytes.view(type).view(shape);
    });
    open_loan(parameter, place, tensors);
  }
}

void BlockLender::open_loan(const Parameter& parameter, std::ptrdiff_t place,
                            const std::vector<NamedTensor>& tensors) {
  Loan* const loan = loans_.emplace_back(parameter.loan).get();
  loan->gather = [this, place] { use(place); };
  loan->fetch = [this, loan, tensors] {
    has_staged_ = true;
    if (std::exchange(fetched_, loan) != loan) stored_.read(tensors);
  };
  loan->fill = [this, loan, tensors](const std::function<void()>& write) {
    has_staged_ = true;
    write();
    for (const auto& [name, tensor] : tensors) stored_.write(name, 0, tensor);
    fetched_ = loan;
  };
}

void BlockLender::backward(const std::function<void()>& pass) {
  direction_ = -1;
  const boost::scope::defer_guard turn([&] { direction_ = 1; });
  pass();
  if (sweep_.direction < 0) finish_sweep();
}

void BlockLender::finish_passes() {
  do {
    agree_on_sweep({});
  } while (sweep_.direction != 0);
  for (Slot& slot : slots_) {
    if (slot.reduction) std::exchange(slot.reduction, {})();
  }
}

void BlockLender::drop_gathered() {
  finish_sweep();
  for (Slot& slot : slots_) {
    slot.holder = nullptr;
    if (has_staged_) slot.gradients.zero_();
  }
  fetched_ = nullptr;
  has_staged_ = false;
}

bool BlockLender::is_in_sweep(std::ptrdiff_t place) const {
  return place >= 0 && place < std::ssize(blocks_) && blocks_[place].model == sweep_.model;
}

void BlockLender::wait_for(const Group::Wait& collective) {
  const auto began = std::chrono::steady_clock::now();
  collective();
  waited_ += std::chrono::steady_clock::now() - began;
}

void BlockLender::use(std::ptrdiff_t place) {
  const Sweep wanted{blocks_[place].model, direction_};
  while (!sweep_.is_like(wanted) || (place - sweep_.place) * direction_ < 0) agree_on_sweep(wanted);
  while (sweep_.place != place) advance();
}

// The lowest model's forward sweep goes first. That holds back the ranks that are ahead in a step, so that
// they share the later sweeps.
void BlockLender::agree_on_sweep(const Sweep& wanted) {
  finish_sweep();
  const std::span votes(votes_.data_ptr<std::int64_t>(), votes_.numel());
  std::ranges::fill(votes, 0);
  if (wanted.direction != 0) votes[2 * wanted.model + (wanted.direction < 0 ? 1 : 0)] = 1;
  wait_for(sum_.group.all_reduce_async(votes_));
  const std::size_t chosen =
      std::ranges::find_if(votes, [](std::int64_t it) { return it > 0; }) - votes.begin();
  if (chosen == votes.size()) return;
  const auto blocks = std::ranges::equal_range(blocks_, chosen / 2, {}, &LentBlock::model);
  sweep_ = chosen % 2 == 0 ? Sweep{chosen / 2, 1, blocks.begin() - blocks_.begin() - 1}
                           : Sweep{chosen / 2, -1, blocks.end() - blocks_.begin()};
}

// The next block's gather is issued before the last one's reduction, as it is needed first.
void BlockLender::advance() {
  const std::ptrdiff_t left = sweep_.place;
  const std::ptrdiff_t place = sweep_.place += sweep_.direction;
  const bool is_backward = sweep_.direction < 0;
  for (const std::ptrdiff_t ahead : {place, place + sweep_.direction}) {
    if (is_in_sweep(ahead)) start_gather(ahead);
  }
  if (is_backward && is_in_sweep(left)) start_reduction(left);
  if (!is_in_sweep(place)) {
    sweep_ = {};
    return;
  }
  Slot& slot = slot_of(place);
  for (const Group::Wait& wait : std::exchange(slot.gathers, {})) wait_for(wait);
  if (is_backward && slot.reduction) std::exchange(slot.reduction, {})();
}

void BlockLender::finish_sweep() {
  while (sweep_.direction != 0) advance();
}

void BlockLender::start_gather(std::ptrdiff_t place) {
  Slot& slot = slot_of(place);
  const LentBlock& block = blocks_[place];
  if (std::exchange(slot.holder, &block) == &block) return;
  Group& group = sum_.group;
  for (const Part& part : block.parts) {
    group.slice_of(part.whole, group.rank()).copy_(part.own);
    slot.gathers.push_back(group.all_gather_async(part.whole));
  }
}

void BlockLender::start_reduction(std::ptrdiff_t place) {
  const Bucket* const bucket = blocks_[place].bucket;
  if (bucket == nullptr || !flat_.trains(*bucket)) return;
  Slot& slot = slot_of(place);
  const at::Tensor whole = slot.gradients.narrow(0, 0, bucket->size);
  slot.reduction = [this, bucket, whole, wait = sum_.start(whole, slot.carrier.narrow(0, 0, bucket->size))] {
    wait_for(wait);
    bucket->owned.of(flat_.gradients()).add_(sum_.group.slice_of(whole, sum_.group.rank()));
    whole.zero_();
  };
}

}  // namespace lockstep
