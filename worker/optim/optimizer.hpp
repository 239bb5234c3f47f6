#pragma once

#include "common/config/config.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// AdamW or SGD with PyTorch's arithmetic: one fused pass over the flat buffers, clipping included.
class Optimizer {
 public:
  /// It updates, and has state for, only that slice of the parameters.
  Optimizer(OptimizerConfig config, ClippingConfig clipping, const FlatParameters& parameters, Slice slice);

  /// The names of the buffers that such an optimizer keeps, each as large as its slice.
  static std::vector<std::string> state_names(const OptimizerConfig& config);

  /// Makes update number `step`, from 1, and zeroes the gradients. They are `loss_scale` times too large, and
  /// `gradient_norm` is their true norm, unclipped.
  void update(std::int64_t step, double rate, double gradient_norm, double loss_scale);

  /// The flat buffers, in the order of state_names().
  const std::vector<at::Tensor>& state() const { return state_; }
  /// Such buffers for all parameters, as views named `<parameter>.<buffer>`, which no layout of the flat
  /// buffers changes.
  std::vector<NamedTensor> name(const std::vector<at::Tensor>& whole) const;

 private:
  OptimizerConfig config_;
  ClippingConfig clipping_;
  const FlatParameters& parameters_;
  Slice slice_;
  std::vector<at::Tensor> state_;
};

}  // namespace lockstep
