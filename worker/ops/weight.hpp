#pragma once

#include "worker/ops/master.hpp"

namespace lockstep {

/// Some or all outputs of a linear layer's matrix, in the form in which that is stored. Layers and ops ask it
/// for what they compute with, and never slice or cast the stored tensor themselves. It is a cheap handle.
class Weight {
 public:
  Weight() = default;
  /// `stored` is [outputs, inputs], or if `transposed` [inputs, outputs], as GPT-2's are.
  explicit Weight(Master stored, bool transposed = false);

  /// `count` of this one's outputs, such as the query's third of a fused QKV.
  Weight part(std::int64_t first, std::int64_t count) const;

  /// The first of its outputs, among those of the whole matrix.
  std::int64_t first_output() const { return first_; }
  std::int64_t outputs() const { return count_; }
  std::int64_t inputs() const { return parameter().size(transposed_ ? 0 : 1); }
  /// The whole matrix, which is what autograd and the optimizer know.
  const at::Tensor& parameter() const { return stored_.values; }

  /// Whether it is frozen in 16 or 4 bits. Then parameter() has only its shape.
  bool is_compact() const { return stored_.is_compact(); }
  /// Whether each call of operand() computes it anew. It should then be taken strip by strip, and not kept.
  bool is_decoded(at::ScalarType type) const;
  /// Whether other ranks hold a part of it. Then its operand and its gradient are valid only after gather(),
  /// and until a matrix of another block is gathered.
  bool is_sharded() const { return stored_.is_sharded(); }
  void gather() const;
  /// Parts whose operands take little memory, and together have all its outputs.
  std::vector<Weight> strips(at::ScalarType type, at::Device device) const;

  /// [outputs, inputs], for a product in `type`. Autograd does not record it.
  at::Tensor operand(at::ScalarType type) const;
  /// The same in its own 16 bits, if it is compact and no more than those. Otherwise undefined.
  at::Tensor narrow_operand() const;
  /// The rows `ids` [n] of the operand, for an embedding: [n, inputs].
  at::Tensor lookup(const at::Tensor& ids) const;

  /// The [outputs, inputs] view of a tensor that is shaped like parameter(), such as its gradient.
  at::Tensor part_of(const at::Tensor& whole) const;
  /// These outputs' part of a vector with an element for each output of the whole matrix, such as a bias.
  at::Tensor part_of_vector(const at::Tensor& whole) const;

  /// Replaces the rows `ids` [n] of a frozen table. A pass that has kept the table for backward stays valid.
  void set_rows(const at::Tensor& ids, const at::Tensor& rows) const { stored_.set_rows(ids, rows); }

 private:
  Master stored_;
  bool transposed_ = false;
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
};

}  // namespace lockstep
