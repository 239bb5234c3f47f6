#pragma once

#include <span>

#include "worker/ops/kernels.hpp"
#include "worker/parameters/parameter.hpp"

namespace lockstep {

/// A parameter's place in the flat buffers.
struct Segment {
  Parameter parameter;
  std::int64_t offset = 0;  ///< in elements
  std::size_t set = 0;
};

/// One of `count` equal parts of a flat buffer.
struct Slice {
  int index = 0;
  int count = 1;

  at::Tensor of(const at::Tensor& buffer) const { return buffer.view({count, -1}).select(0, index); }
};

/// Holds all parameters in one fp32 buffer and their gradients in another, so that an update, a norm, a
/// broadcast or a bucket is one operation on a range. Gaps between segments stay zero.
class FlatParameters {
 public:
  /// A parameter of at least this size has whole blocks of 8-bit AdamW to itself, wherever slices are cut.
  static constexpr std::int64_t least_blocked = 4096;

  /// Rebinds each parameter, and its `.grad()`, to zeroed views; only `given` values are kept. The buffers
  /// divide into `slices`. Without `trained` there are no gradients. A new set, which has a norm of its own,
  /// begins with each parameter whose index is in `set_starts`.
  FlatParameters(std::span<const Parameter> parameters, at::Device device, int slices = 1,
                 bool trained = true, std::span<const std::size_t> set_starts = {});

  /// Where the kernels keep them, gives the parameters their copies for products of 16 bits.
  void keep_narrow_copies(const Execution& execution);

  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradients() const { return gradients_; }
  /// Those copies, laid out like values(), if the parameters are trained. Otherwise undefined.
  const at::Tensor& narrow_values() const { return narrow_values_; }
  std::span<const Segment> segments() const { return segments_; }

  /// `buffer`, which is laid out like values(), as one view per saved name, with `suffix` added to each.
  std::vector<NamedTensor> named_views(const at::Tensor& buffer, const std::string& suffix = "",
                                       std::optional<std::size_t> set = {}) const;

  /// The part of such a buffer that belongs to one set.
  at::Tensor of_set(const at::Tensor& buffer, std::size_t set) const;
  /// The L2 norm of each set's gradients: fp64, on the device.
  at::Tensor gradient_norms(const Kernels& kernels) const;

 private:
  std::vector<Segment> segments_;
  std::vector<std::int64_t> set_offsets_{0};  ///< [sets + 1]
  at::Tensor values_;
  at::Tensor gradients_;
  at::Tensor narrow_values_;
};

}  // namespace lockstep
