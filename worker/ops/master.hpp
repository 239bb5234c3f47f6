#pragma once

#include <memory>

#include "worker/ops/compact_matrix.hpp"

namespace lockstep {

/// A parameter's values in the 16 bits of the products, which outlast a pass. They are cast again only once
/// LibTorch has counted a change to the parameter, or to the buffer that it is a part of.
class NarrowCopy {
 public:
  /// Until this is called, there is no copy. `room` is shaped like the parameter; if it is undefined, the
  /// first use takes memory.
  void keep(at::Tensor buffer, at::Tensor room = {});

 private:
  friend struct Master;

  at::Tensor buffer_;
  at::Tensor values_;
  std::int64_t version_ = -1;
};

/// A parameter that products read: the master weights of mixed precision.
struct Master {
  Master(at::Tensor tensor = {}, std::shared_ptr<NarrowCopy> copy = {},
         std::shared_ptr<CompactMatrix> matrix = {})
      : values(std::move(tensor)), narrow(std::move(copy)), compact(std::move(matrix)) {}

  /// Whether `compact` holds it. Then `values` has only its shape.
  bool is_compact() const { return compact && compact->form.is_compact(); }

  /// The values in `type`, outside the autograd graph.
  at::Tensor as(at::ScalarType type) const;
  /// See Weight::set_rows().
  void set_rows(const at::Tensor& ids, const at::Tensor& rows) const;

  at::Tensor values;  ///< undefined for a bias that a layer lacks
  std::shared_ptr<NarrowCopy> narrow;
  std::shared_ptr<CompactMatrix> compact;
};

/// Counts a change to `buffer` that LibTorch has not, such as a collective's, so that narrow copies follow
/// it.
inline void note_change(const at::Tensor& buffer) { buffer.unsafeGetTensorImpl()->bump_version(); }

}  // namespace lockstep
