#include "worker/models/language_model.hpp"

namespace lockstep {

LanguageModel::LanguageModel(const Architecture& architecture, const Model* twin)
    : Model(architecture,
            {.task_type = architecture.is_decoder ? "CAUSAL_LM" : "", .scores_vocabulary = true}, twin),
      head_(factory_, body_) {}

TokenScores LanguageModel::score(const PackedTokens& tokens, const at::Tensor& rows,
                                 const at::Tensor& targets, const Execution& execution) const {
  return head_.score(body_.forward(tokens, {rows}, execution), targets, pass_over(tokens, {rows}, execution));
}

at::Tensor LanguageModel::logits(const PackedTokens& tokens, const at::Tensor& rows,
                                 const Execution& execution, const CacheUse* cache) const {
  return head_.logits(body_.forward(tokens, {rows}, execution, cache), pass_over(tokens, {rows}, execution));
}

}  // namespace lockstep
