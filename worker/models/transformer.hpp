#pragma once

#include "worker/models/layers.hpp"

namespace lockstep {

/// The rows of the last hidden state that a head reads.
enum class ReadRows { all, first_of_each_sample };

/// The body that all families share: embeddings, then post-norm blocks, over packed tokens.
class Transformer {
 public:
  explicit Transformer(LayerFactory& factory);

  /// [tokens, hidden], or [samples, hidden]. The last block computes nothing for the other rows but their
  /// keys and values.
  at::Tensor forward(const PackedTokens& tokens, ReadRows read, const Execution& execution) const;

 private:
  struct Block {
    Linear query_key_value;
    Dropout attention_dropout;
    Linear attention_output;
    Dropout attention_output_dropout;
    LayerNorm attention_norm;
    Linear mlp_in;
    Linear mlp_out;
    Dropout mlp_dropout;
    LayerNorm mlp_norm;
    std::vector<at::Tensor> parameters{};  ///< of all the above
  };

  static Block make_block(LayerFactory& factory, std::int64_t layer);
  at::Tensor embed(const PackedTokens& tokens, const Pass& pass) const;
  at::Tensor run_block(const Block& block, const at::Tensor& input, const PackedTokens& tokens, ReadRows read,
                       const Execution& execution) const;

  Architecture architecture_;
  Embedding words_;
  Embedding positions_;
  std::optional<Embedding> segments_;
  LayerNorm embedding_norm_;
  Dropout embedding_dropout_;
  std::vector<Block> blocks_;
};

/// The pass for those rows of `tokens`. Dropout stays keyed by each row's original position.
Pass pass_over(const PackedTokens& tokens, ReadRows rows, const Execution& execution);

}  // namespace lockstep
