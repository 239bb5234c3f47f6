#pragma once

#include "worker/models/embedding_modules.hpp"
#include "worker/models/model.hpp"

namespace lockstep {

/// What an Embedder reads of its samples.
struct EmbedderRows {
  std::vector<std::int64_t> separators{};  ///< [samples]: the position that TokenPooling::separator reads
  /// [samples]: how many of the first tokens are left out of the pooling, which is never all. Empty for none.
  std::vector<std::int64_t> skipped{};
  at::Tensor masked{};   ///< [n] indices of tokens, where n may be 0; undefined for the embeddings alone
  at::Tensor targets{};  ///< [n]: the ids that were masked
};

struct EmbedderOutput {
  at::Tensor embeddings;  ///< [samples, size], fp32
  // With pretraining heads and `masked` rows:
  TokenScores masked{};       ///< [n]
  at::Tensor next_segment{};  ///< [samples, 2], fp32 logits; 0 is the true continuation
};

/// What only training needs of an Embedder.
struct EmbedderExtras {
  bool pretraining_heads = false;  ///< StarEncoder's, for masked tokens and the next segment
  bool temperature = false;
};

/// A transformer that gives each sample a vector. After pooling at the separator, normalising only shortens
/// the vectors that are longer than 1, as in StarEncoder.
class Embedder final : public Model {
 public:
  Embedder(const Architecture& architecture, EmbeddingModules modules, const EmbedderExtras& extras = {});

  EmbedderOutput forward(const PackedTokens& tokens, const EmbedderRows& rows,
                         const Execution& execution) const;

  /// Of an embedding.
  std::int64_t size() const { return size_; }
  bool pools_at_separator() const { return modules_.pooling.front() == TokenPooling::separator; }
  /// [1]: the learned factor on the similarities, before it is clamped. Undefined if there is none.
  const at::Tensor& temperature() const { return temperature_; }

 private:
  struct PretrainingHeads {
    VocabularyHead vocabulary;
    HeadLayers pooler;
    Linear next_segment;
  };

  at::Tensor embed(const at::Tensor& pooled, const Pass& pass) const;

  EmbeddingModules modules_;
  std::int64_t size_;
  std::optional<PretrainingHeads> heads_;
  std::vector<Linear> dense_;
  at::Tensor temperature_;
};

/// The factor on the similarities that sentence-transformers has by default.
inline constexpr double usual_scale = 20;

/// The rows of x [rows, size], each scaled to the length 1.
at::Tensor normalise_rows(const at::Tensor& x);

}  // namespace lockstep
