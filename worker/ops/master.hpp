#pragma once

#include <functional>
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

/// How a sharded matrix gets its values. Its own memory is then a buffer that other blocks use too. The
/// functions are unset while the matrix is not sharded; see BlockLender.
struct Loan {
  std::function<void()> gather;  ///< for a product, along with the other ranks
  at::Tensor narrow;             ///< where that puts the values, if it is in 16 bits
  /// For one rank, while the others serve it. fetch() puts the stored values into the matrix's memory, and
  /// fill() sends out what its argument writes there.
  std::function<void()> fetch;
  std::function<void(const std::function<void()>&)> fill;
};

/// A parameter that products read: the master weights of mixed precision.
struct Master {
  Master(at::Tensor tensor = {}, std::shared_ptr<NarrowCopy> copy = {},
         std::shared_ptr<CompactMatrix> matrix = {}, std::shared_ptr<Loan> lent = {})
      : values(std::move(tensor)),
        narrow(std::move(copy)),
        compact(std::move(matrix)),
        loan(std::move(lent)) {}

  bool is_sharded() const { return loan && loan->gather; }
  /// Whether `compact` holds it. Then `values` has only its shape.
  bool is_compact() const { return compact && compact->form.is_compact(); }

  /// The values in `type`, outside the autograd graph.
  at::Tensor as(at::ScalarType type) const;
  /// See Weight::set_rows().
  void set_rows(const at::Tensor& ids, const at::Tensor& rows) const;

  at::Tensor values;  ///< undefined for a bias that a layer lacks
  std::shared_ptr<NarrowCopy> narrow;
  std::shared_ptr<CompactMatrix> compact;
  std::shared_ptr<Loan> loan;
};

/// Counts a change to `buffer` that LibTorch has not, such as a collective's, so that narrow copies follow
/// it.
inline void note_change(const at::Tensor& buffer) { buffer.unsafeGetTensorImpl()->bump_version(); }

}  // namespace lockstep
