#pragma once

#include "worker/models/heads.hpp"

namespace lockstep {

/// An encoder with a two-layer head on each sample's pooled tokens.
class Classifier {
 public:
  Classifier(const Architecture& architecture, std::int64_t outputs);

  /// The logits: [samples, outputs].
  at::Tensor forward(const PackedTokens& tokens, const Execution& execution) const;

  /// In the order of the forward pass.
  const std::vector<Parameter>& parameters() const { return factory_.parameters(); }

 private:
  LayerFactory factory_;
  Transformer body_;
  HeadLayers head_;
  Linear output_;
};

}  // namespace lockstep
