#pragma once

#include "worker/distributed/group.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// Sums the gradients over ranks while backward is still running. A bucket is a range of the flat gradient
/// buffer, so nothing is copied. Every rank issues every bucket once per step, last layers first.
class GradientBuckets {
 public:
  static constexpr std::int64_t default_bytes = 25 << 20;

  /// With another `sent_type` than fp32, each bucket travels in a copy of that type.
  GradientBuckets(const FlatParameters& parameters, Group& group, std::int64_t bucket_bytes = default_bytes,
                  at::ScalarType sent_type = at::kFloat);
  GradientBuckets(const GradientBuckets&) = delete;
  GradientBuckets& operator=(const GradientBuckets&) = delete;

  /// Call between steps when other parameters require gradients. A bucket with none of them is not summed.
  void recount();

  /// Adds the gradients of `loss`. In the step's `last` pass, each bucket leaves as soon as it is complete.
  void backward(const at::Tensor& loss, bool last);

  /// Issues what is left, also on a rank that ran no backward, and waits for all sums.
  void finish();

 private:
  struct Bucket {
    at::Tensor gradients;
    at::Tensor sent;  ///< the same, or room for their copy
    std::vector<at::Tensor> members;
    std::int64_t parameters = 0;  ///< that require gradients
    std::int64_t ready = 0;
  };

  void mark_ready(std::size_t bucket);
  void issue_next();

  Group& group_;
  std::vector<Bucket> buckets_;
  std::vector<Group::Wait> issued_;
  bool in_last_pass_ = false;
  std::vector<std::shared_ptr<void>> hooks_;
};

}  // namespace lockstep
