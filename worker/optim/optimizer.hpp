#pragma once

#include "common/config/config.hpp"
#include "worker/parameters/flat_parameters.hpp"

namespace lockstep {

/// AdamW or SGD with PyTorch's arithmetic: one fused pass over the flat buffers, clipping included.
class Optimizer {
 public:
  Optimizer(OptimizerConfig config, ClippingConfig clipping, const FlatParameters& parameters);

  /// The names of the buffers that such an optimizer keeps, each as large as the parameters.
  static std::vector<std::string> state_names(const OptimizerConfig& config);

  /// Makes update number `step`, from 1, and zeroes the gradients. `gradient_norm` is theirs, unclipped.
  void update(std::int64_t step, double rate, double gradient_norm);

  /// The flat buffers, in the order of state_names().
  const std::vector<at::Tensor>& state() const { return state_; }
  /// The same as views named `<parameter>.<buffer>`, which no layout of the flat buffers changes.
  std::vector<NamedTensor> named_state() const;

 private:
  OptimizerConfig config_;
  ClippingConfig clipping_;
  const FlatParameters& parameters_;
  std::vector<at::Tensor> state_;
};

}  // namespace lockstep
