#pragma once

#include "worker/models/block.hpp"

namespace lockstep {

/// The body that all families share: embeddings, blocks and a final norm, over packed tokens.
class Transformer {
 public:
  explicit Transformer(LayerFactory& factory);

  /// The last hidden state at the rows that are read: [rows, hidden].
  at::Tensor forward(const PackedTokens& tokens, const ReadRows& read, const Execution& execution,
                     const CacheUse* cache = nullptr) const;

  const Embedding& words() const { return words_; }

 private:
  at::Tensor embed(const PackedTokens& tokens, const Pass& pass) const;

  Architecture architecture_;
  Embedding words_;
  std::optional<Embedding> positions_;
  std::optional<Embedding> token_types_;
  std::optional<RelativePositions> relative_positions_;
  Norm embedding_norm_;
  Dropout embedding_dropout_;
  std::vector<Block> blocks_;
  Norm final_norm_;
};

}  // namespace lockstep
