#include "worker/parameters/buckets.hpp"

#include <algorithm>
#include <ranges>

#include "worker/ops/autograd.hpp"

namespace lockstep {

GradientBuckets::GradientBuckets(const FlatParameters& parameters, Group& group, std::int64_t bucket_bytes,
                                 at::ScalarType sent_type)
    : group_(group) {
  const at::Tensor& gradients = parameters.gradients();
  // Taken now, as a rank that has run out of memory must still join each sum.
  const bool is_copied = sent_type != gradients.scalar_type() && group.size() > 1;
  const at::Tensor sent = is_copied ? gradients.new_empty(gradients.sizes(), sent_type) : gradients;
  const std::span<const Segment> segments = parameters.segments();
  std::int64_t end = gradients.numel();
  std::vector<at::Tensor> members;
  for (const Segment& segment : segments | std::views::reverse) {
    hooks_.push_back(
        on_gradient_ready(segment.parameter.value, [this, bucket = buckets_.size()] { mark_ready(bucket); }));
    members.push_back(segment.parameter.value);
    const std::int64_t size = end - segment.offset;
    if (size * gradients.element_size() < bucket_bytes && segment.offset > 0) continue;
    buckets_.push_back({gradients.narrow(0, segment.offset, size), sent.narrow(0, segment.offset, size),
                        std::exchange(members, {})});
    end = segment.offset;
  }
  recount();
}

void GradientBuckets::recount() {
  for (Bucket& bucket : buckets_)
    bucket.parameters = std::ranges::count_if(bucket.members, &at::Tensor::requires_grad);
}

void GradientBuckets::issue_next() {
  const Bucket& next = buckets_[issued_.size()];
  if (next.parameters == 0) {
    issued_.emplace_back([] {});
  } else if (next.sent.is_alias_of(next.gradients)) {
    issued_.push_back(group_.all_reduce_async(next.gradients));
  } else {
    issued_.emplace_back([&next, wait = group_.all_reduce_async(next.sent.copy_(next.gradients))] {
      wait();
      next.gradients.copy_(next.sent);
    });
  }
}

void GradientBuckets::backward(const at::Tensor& loss, bool last) {
  in_last_pass_ = last;
  loss.backward();
}

void GradientBuckets::mark_ready(std::size_t bucket) {
  if (!in_last_pass_) return;
  ++buckets_[bucket].ready;
  while (issued_.size() < buckets_.size()) {
    const Bucket& next = buckets_[issued_.size()];
    if (next.ready < next.parameters) break;
    issue_next();
  }
}

void GradientBuckets::finish() {
  while (issued_.size() < buckets_.size()) issue_next();
  for (const Group::Wait& wait : std::exchange(issued_, {})) wait();
  for (Bucket& bucket : buckets_) bucket.ready = 0;
}

}  // namespace lockstep
