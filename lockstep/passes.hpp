#pragma once

#include <functional>

#include "lockstep/dataset.hpp"

namespace lockstep {

struct MicroBatch {
  Batch batch;
  std::vector<std::int64_t> rows;
  std::int64_t tokens = 0;
  std::uint64_t seed = 0;              ///< for a generator: its first sample's key
  std::vector<std::int64_t> places{};  ///< of its samples in the global batch
};

/// One rank's part of a global batch, with the counts of the whole.
struct Step {
  std::vector<MicroBatch> micro_batches;  ///< there may be none
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  double weight = 0;                 ///< that the summed loss is divided by
  std::vector<std::int64_t> rows{};  ///< of the whole, by place
};

/// What an Objective runs the forward and backward passes of one step with. The gradients of all passes on
/// all ranks are summed.
class Passes {
 public:
  virtual ~Passes() = default;

  /// From 1.
  virtual std::int64_t step() const = 0;
  virtual std::int64_t total_steps() const = 0;
  virtual const Step& training() const = 0;
  /// A second global batch, if the run has validation data.
  virtual const Step& validation() const = 0;

  /// `compute` gives [samples, width] for a training micro-batch. Returns those rows for the whole global
  /// batch, by place, in fp32 and detached. Every rank must call it once, or none, and before backward().
  virtual at::Tensor gather(std::int64_t width,
                            const std::function<at::Tensor(const MicroBatch&)>& compute) = 0;

  /// What gather() is made of, for values of any shape or for several sums. reserve() gives fp32 zeros on the
  /// device, which count toward `max_memory`. sum() has `fill` add this rank's part to them, and then sums
  /// them over all ranks. Every rank must make the same calls: first reserve(), then sum(), then backward().
  /// Tensors that are made between them must be made in a `fill`, which may be left out after memory has run
  /// short.
  virtual at::Tensor reserve(at::IntArrayRef shape) = 0;
  virtual void sum(const at::Tensor& reserved, const std::function<void()>& fill) = 0;

  /// Adds the gradients of the scalar that `loss` computes. `last` promises that this rank has no later one.
  virtual void backward(const MicroBatch& micro, const std::function<at::Tensor()>& loss, bool last) = 0;

  /// Adds a scalar to `train/loss` or to one of Objective::terms(), which are summed over ranks.
  virtual void add(const std::string& term, const at::Tensor& part) = 0;
  /// Like add(), for a value that every rank computes whole, so that it counts once.
  virtual void add_once(const std::string& term, const at::Tensor& whole) = 0;
};

}  // namespace lockstep
