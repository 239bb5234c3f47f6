#pragma once

#include "worker/models/heads.hpp"

namespace lockstep {

/// A transformer that predicts tokens: masked ones if it is an encoder, the next one if it is a decoder.
/// `rows` [n] are the indices of the tokens at which it predicts; n is at least 1.
class LanguageModel {
 public:
  explicit LanguageModel(const Architecture& architecture);

  /// How well it predicts `targets` [n]. The logits never exist all at once.
  TokenScores score(const PackedTokens& tokens, const at::Tensor& rows, const at::Tensor& targets,
                    const Execution& execution) const;

  /// [n, vocabulary], fp32.
  at::Tensor logits(const PackedTokens& tokens, const at::Tensor& rows, const Execution& execution) const;

  /// In the order of the forward pass.
  const std::vector<Parameter>& parameters() const { return factory_.parameters(); }

  /// Empty without LoRA.
  const std::vector<Adapter>& adapters() const { return factory_.adapters(); }

 private:
  LayerFactory factory_;
  Transformer body_;
  VocabularyHead head_;
};

}  // namespace lockstep
