#pragma once

#include "worker/ops/kernels.hpp"

namespace lockstep {

/// How a matrix that is never updated is kept.
struct MatrixForm {
  at::ScalarType type = at::kFloat;  ///< of its values, or of those that NF4's stand for
  bool is_nf4 = false;
  std::int64_t low_rank = 0;  ///< of the stored adapters on top of it, which a merge would round away

  /// Otherwise it is an fp32 tensor, like a matrix that is trained.
  bool is_compact() const { return is_nf4 || type != at::kFloat; }
  bool operator==(const MatrixForm&) const = default;
};

/// A frozen matrix [outputs, inputs] in 16 or 4 bits. Its rows divide evenly into the parts that a file has
/// as tensors of their own, such as the keys' and the values' projections.
class CompactMatrix {
 public:
  /// Views of what one part holds. What the form lacks is undefined.
  struct Part {
    at::Tensor values;  ///< [outputs, inputs]
    Nf4Blocks nf4;
    at::Tensor a;  ///< [low_rank, inputs]
    at::Tensor b;  ///< [outputs, low_rank], times the adapters' scales
  };

  CompactMatrix(std::int64_t parts, std::int64_t outputs, std::int64_t inputs)
      : parts_(parts), part_outputs_(outputs / parts), inputs_(inputs) {}

  std::int64_t part_outputs() const { return part_outputs_; }
  std::int64_t inputs() const { return inputs_; }
  /// What it would take in that form.
  std::int64_t bytes(const MatrixForm& as) const;

  /// Takes memory for its form, which is then to be filled.
  void allocate(at::Device device, const Kernels& kernels);
  /// Makes one of the tensors that hold a matrix.
  using MakeTensor = std::function<at::Tensor(at::IntArrayRef shape, at::ScalarType type)>;
  void allocate(const MakeTensor& make, const Kernels& kernels);
  Part part(std::int64_t index) const;
  /// All of that memory.
  std::vector<at::Tensor> tensors() const;

  /// Whether rows() in that type are views, and so cost nothing.
  bool holds(at::ScalarType type) const { return !form.is_nf4 && form.low_rank == 0 && form.type == type; }
  /// [count, inputs].
  at::Tensor rows(std::int64_t first, std::int64_t count, at::ScalarType type) const;

  MatrixForm form;  ///< until it is compact, the matrix is not in use

 private:
  at::Tensor decode(const Part& part, std::int64_t first, std::int64_t count, at::ScalarType type) const;

  std::int64_t parts_;
  std::int64_t part_outputs_;
  std::int64_t inputs_;
  const Kernels* kernels_ = nullptr;
  Part whole_;  ///< with one more dimension in front, for the parts
};

}  // namespace lockstep
