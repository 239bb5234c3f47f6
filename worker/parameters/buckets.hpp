#pragma once

#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// How gradients are summed over a group.
struct GradientSum {
  Group& group;
  bool scatters = false;  ///< each rank gets only the sum of its slice
  at::ScalarType sent_type = at::kFloat;

  /// What a flat buffer's `gradients` travel in: themselves, or room for a copy of the sent type. Take it
  /// before training, as a rank that has run out of memory must still join each sum.
  at::Tensor make_carrier(const at::Tensor& gradients) const;
  /// Starts the sum of some gradients, in the same elements of their carrier.
  [[nodiscard]] Group::Wait start(const at::Tensor& gradients, const at::Tensor& carrier) const;
};

/// Sums the gradients that are held whole while backward is still running. A bucket is a range of the flat
/// gradient buffer, so nothing is copied. Every rank issues every bucket once per step, last layers first.
class GradientBuckets {
 public:
  GradientBuckets(const FlatParameters& parameters, const GradientSum& sum);
  GradientBuckets(const GradientBuckets&) = delete;
  GradientBuckets& operator=(const GradientBuckets&) = delete;

  /// Call between steps when other parameters require gradients. A bucket with none of them is not summed.
  void recount();

  /// Adds the gradients of `loss`. In the step's `last` pass, each bucket leaves as soon as it is complete.
  void backward(const at::Tensor& loss, bool last);

  /// Issues what is left, also on a rank that ran no backward, and waits for all sums.
  void finish();

 private:
  struct Filling {
    at::Tensor gradients;
    at::Tensor carrier;
    std::vector<at::Tensor> members{};
    std::int64_t parameters = 0;  ///< that require gradients
    std::int64_t ready = 0;
  };

  void mark_ready(std::size_t bucket);
  void issue_next();

  GradientSum sum_;
  std::vector<Filling> buckets_;
  std::vector<Group::Wait> issued_;
  bool in_last_pass_ = false;
  std::vector<std::shared_ptr<void>> hooks_;
};

}  // namespace lockstep
