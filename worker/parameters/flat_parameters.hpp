#pragma once

#include <span>

#include "worker/distributed/group.hpp"
#include "worker/ops/kernels.hpp"
#include "worker/parameters/parameter.hpp"

namespace lockstep {

/// Elements of the flat buffers.
struct FlatRange {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t size() const { return end - begin; }
  at::Tensor of(const at::Tensor& buffer) const { return buffer.slice(0, begin, end); }
};

/// The same elements, in order and in as few ranges as can be.
std::vector<FlatRange> joined(std::vector<FlatRange> ranges);

/// A parameter's place in the flat buffers.
struct Segment {
  Parameter parameter;
  std::size_t set = 0;
  bool is_sharded = false;
  std::int64_t offset = 0;       ///< in the whole of its bucket, in elements
  FlatRange owned{};             ///< what this rank updates of it and of the gap after it; it may be empty
  std::int64_t first_owned = 0;  ///< the parameter's element that lies there first
};

/// Parameters of one set, end to end, that travel in one collective. Each rank owns an equal slice.
struct Bucket {
  std::vector<std::size_t> segments;
  std::size_t set = 0;
  bool is_sharded = false;  ///< the matrices of one block, of which this rank holds only its slice
  std::int64_t size = 0;    ///< of the whole
  FlatRange held{};
  FlatRange owned{};
};

struct FlatOptions {
  bool trained = true;  ///< false: there are no gradients
  /// This rank owns the `slice`th of that many.
  int slice = 0;
  int slices = 1;
  bool shards_blocks = false;
  /// A new set, which has a norm of its own, begins with each parameter whose index is among these.
  std::vector<std::size_t> set_starts{};
  std::int64_t bucket_bytes = usual_bucket_bytes;
};

/// Holds all parameters in one fp32 buffer and their gradients in another, so that an update, a norm, a
/// broadcast or a bucket is one operation on a range. The buckets that are held whole come first. Gaps
/// between segments stay zero.
class FlatParameters {
 public:
  /// A parameter of at least this size has whole blocks of 8-bit AdamW to itself, wherever slices are cut.
  static constexpr std::int64_t least_blocked = 4096;

  /// Rebinds each parameter that is not sharded, and its `.grad()`, to zeroed views; only `given` values are
  /// kept.
  FlatParameters(std::span<const Parameter> parameters, at::Device device, const FlatOptions& options = {});

  /// Where the kernels keep them, gives those parameters their copies for products of 16 bits.
  void keep_narrow_copies(const Execution& execution);

  const at::Tensor& values() const { return values_; }
  const at::Tensor& gradients() const { return gradients_; }
  /// Those copies, laid out like unsharded(), if the parameters are trained. Otherwise undefined.
  const at::Tensor& narrow_values() const { return narrow_values_; }
  /// In the order of the parameters.
  std::span<const Segment> segments() const { return segments_; }
  /// In the order of the buffers.
  std::span<const Bucket> buckets() const { return buckets_; }
  /// The buckets that are held whole.
  const FlatRange& unsharded() const { return unsharded_; }
  /// Whether any of its parameters now gets a gradient.
  bool trains(const Bucket& bucket) const;

  /// `buffer`, which is laid out like values(), as one view per saved name. Refuses sharded parameters.
  std::vector<NamedTensor> named_views(const at::Tensor& buffer) const;
  /// What this rank owns of such a buffer, by saved name, for one set or all.
  std::vector<Piece> owned_pieces(const at::Tensor& buffer, std::optional<std::size_t> set = {}) const;
  std::vector<FlatRange> owned_ranges(std::size_t set) const;
  /// For each set, the sum of the squares of the gradients that this rank owns: fp64, on the device.
  at::Tensor gradient_squares(const Kernels& kernels) const;

 private:
  void lay_out(const FlatOptions& options);
  void for_each_view(const std::function<void(const Parameter&, const FlatRange&)>& take) const;

  std::vector<Segment> segments_;
  std::vector<Bucket> buckets_;
  FlatRange unsharded_;
  at::Tensor values_;
  at::Tensor gradients_;
  at::Tensor narrow_values_;
};

}  // namespace lockstep
