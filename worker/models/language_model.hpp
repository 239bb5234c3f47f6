#pragma once

#include "worker/models/model.hpp"

namespace lockstep {

/// A transformer that predicts tokens: masked ones if it is an encoder, the next one if it is a decoder.
/// `rows` [n] are the indices of the tokens at which it predicts; n is at least 1.
class LanguageModel final : public Model {
 public:
  /// It shares the frozen weights of its `twin`, if it has one.
  explicit LanguageModel(const Architecture& architecture, const Model* twin = nullptr);

  /// How well it predicts `targets` [n]. The logits never exist all at once.
  TokenScores score(const PackedTokens& tokens, const at::Tensor& rows, const at::Tensor& targets,
                    const Execution& execution) const;

  /// [n, vocabulary], fp32.
  at::Tensor logits(const PackedTokens& tokens, const at::Tensor& rows, const Execution& execution,
                    const CacheUse* cache = nullptr) const;

 private:
  VocabularyHead head_;
};

}  // namespace lockstep
