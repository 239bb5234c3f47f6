#include "worker/parameters/buckets.hpp"

#include <algorithm>
#include <ranges>

#include "worker/ops/autograd.hpp"

namespace lockstep {

at::Tensor GradientSum::make_carrier(const at::Tensor& gradients) const {
  const bool is_copied = sent_type != gradients.scalar_type() && group.size() > 1;
  return is_copied ? gradients.new_empty(gradients.sizes(), sent_type) : gradients;
}

Group::Wait GradientSum::start(const at::Tensor& gradients, const at::Tensor& carrier) const {
  const auto send = [&] {
    return scatters ? group.reduce_scatter_async(carrier) : group.all_reduce_async(carrier);
  };
  if (carrier.is_alias_of(gradients)) return send();
  carrier.copy_(gradients);
  return [gradients, carrier, wait = send()] {
    wait();
    gradients.copy_(carrier);
  };
}

GradientBuckets::GradientBuckets(const FlatParameters& parameters, const GradientSum& sum) : sum_(sum) {
  const at::Tensor carrier = sum.make_carrier(parameters.unsharded().of(parameters.gradients()));
  for (const Bucket& bucket : parameters.buckets() | std::views::reverse) {
    if (bucket.is_sharded) continue;
    Filling filling{bucket.held.of(parameters.gradients()), bucket.held.of(carrier)};
    for (const std::size_t index : bucket.segments) {
      const at::Tensor& member = filling.members.emplace_back(parameters.segments()[index].parameter.value);
      hooks_.push_back(on_gradient_ready(member, [this, number = buckets_.size()] { mark_ready(number); }));
    }
    buckets_.push_back(std::move(filling));
  }
  recount();
}

void GradientBuckets::recount() {
  for (Filling& bucket : buckets_)
    bucket.parameters = std::ranges::count_if(bucket.members, &at::Tensor::requires_grad);
}

void GradientBuckets::issue_next() {
  const Filling& next = buckets_[issued_.size()];
  issued_.push_back(next.parameters > 0 ? sum_.start(next.gradients, next.carrier) : [] {});
}

void GradientBuckets::backward(const at::Tensor& loss, bool last) {
  in_last_pass_ = last;
  loss.backward();
}

void GradientBuckets::mark_ready(std::size_t bucket) {
  if (!in_last_pass_) return;
  ++buckets_[bucket].ready;
  while (issued_.size() < buckets_.size()) {
    const Filling& next = buckets_[issued_.size()];
    if (next.ready < next.parameters) break;
    issue_next();
  }
}

void GradientBuckets::finish() {
  while (issued_.size() < buckets_.size()) issue_next();
  for (const Group::Wait& wait : std::exchange(issued_, {})) wait();
  for (Filling& bucket : buckets_) bucket.ready = 0;
}

}  // namespace lockstep
