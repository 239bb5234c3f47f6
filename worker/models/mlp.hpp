#pragma once

#include "worker/models/layers.hpp"

namespace lockstep {

/// A block's feed-forward layers, plain or gated.
class Mlp {
 public:
  /// `at` begins the names of the block's modules. If `fused_input` is given, it is the input layer of a
  /// gated MLP: the activated half, then the other.
  Mlp(LayerFactory& factory, const BlockOptions& options, const std::string& at,
      std::optional<Linear> fused_input);

  /// [rows, hidden] to the same.
  Biased operator()(const at::Tensor& input, const Pass& pass) const;

  /// What the block applies to the result, before the residual sum.
  const Dropout& output_dropout() const { return output_dropout_; }

 private:
  at::Tensor expand(const at::Tensor& input, const Pass& pass) const;

  Linear input_;
  std::optional<Linear> multiplier_;  ///< if gated
  Activation activation_;
  Dropout inner_dropout_;
  Linear output_;
  Dropout output_dropout_;
};

}  // namespace lockstep
