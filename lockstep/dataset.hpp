#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ATen/core/Tensor.h>

namespace lockstep {

/// A micro-batch, in whatever form its Dataset and its Objective agree on.
struct Batch {
  std::vector<at::Tensor> tensors;
  std::any extra{};  ///< for what is no tensor
};

/// The rows that are wanted for one micro-batch.
struct Draw {
  std::span<const std::int64_t> rows;
  /// Random bits for each row, from the seed, the step and its place in the global batch. What is drawn from
  /// them is the same on any number of workers. Empty in evaluation.
  std::span<const std::uint64_t> keys;
  at::Device device;  ///< where the tensors go
  /// What the keys are made of: bits for the seed and the step, and each row's place. Likewise empty in
  /// evaluation.
  std::uint64_t step_key = 0;
  std::span<const std::int64_t> places{};
  std::int64_t global_rows = 0;  ///< in the global batch
};

/// Rows by number. Every rank has all of them, and the trainer decides which it takes.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  /// Must depend on nothing but `draw`, as it is called ahead of time and sometimes twice.
  virtual Batch batch(const Draw& draw) const = 0;

  /// The row's tokens, at least 1. Batches are dealt by them, and `tok` counts them.
  virtual std::int64_t length(std::int64_t /*row*/) const { return 1; }
  /// The summed losses of some rows are divided by the sum of these.
  virtual double weight(std::int64_t /*row*/) const { return 1; }
  /// The same in training, where it may depend on the row's Draw key, as a count of masked tokens does.
  virtual double drawn_weight(std::int64_t row, std::uint64_t /*key*/) const { return weight(row); }
  /// A checksum of the content. Ranks, and a resumed run, compare it and the size.
  virtual std::string fingerprint() const { return {}; }
};

/// Row i is element i of each of these tensors, which are on the CPU.
std::shared_ptr<Dataset> tensor_dataset(std::vector<at::Tensor> tensors);

}  // namespace lockstep
