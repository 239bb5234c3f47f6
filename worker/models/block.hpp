#pragma once

#include "worker/models/layers.hpp"
#include "worker/ops/attention_mask.hpp"
#include "worker/ops/rotary.hpp"

namespace lockstep {

/// The rows of a hidden state that are read.
struct ReadRows {
  at::Tensor indices{};         ///< of tokens, in any order; undefined for all
  bool one_per_sample = false;  ///< whether row i is a token of sample i

  /// Those rows of x [tokens, ...].
  at::Tensor of(const at::Tensor& x) const {
    return indices.defined() && x.defined() ? x.index_select(0, indices) : x;
  }
};

/// The pass for those rows of `tokens`. Dropout stays keyed by each row's original position.
Pass pass_over(const PackedTokens& tokens, const ReadRows& rows, const Execution& execution);

/// Attention and an MLP, with their norms and residual sums.
class Block {
 public:
  Block(LayerFactory& factory, std::int64_t layer);

  /// From [tokens, hidden] to the rows that are read; the others go no further than attention. `rotations`
  /// has one for each of the architecture's rotary_frequencies.
  at::Tensor forward(const at::Tensor& input, const PackedTokens& tokens,
                     const std::vector<Rotation>& rotations, const ReadRows& read,
                     const Execution& execution) const;

  const std::vector<at::Tensor>& parameters() const { return parameters_; }

 private:
  void make_attention_input(LayerFactory& factory, const std::string& at);
  void make_parallel_input(LayerFactory& factory, const std::string& at);
  void make_mlp_input(LayerFactory& factory, const std::string& at);
  at::Tensor attend(const at::Tensor& input, const PackedTokens& tokens,
                    const std::vector<Rotation>& rotations, const ReadRows& read,
                    const Execution& execution) const;
  /// norm(residual + MLP(input))
  at::Tensor add_mlp(const at::Tensor& input, const at::Tensor& residual, const Norm& norm,
                     const Pass& pass) const;

  BlockOptions options_;
  AttentionMask mask_;
  std::int64_t heads_;
  std::int64_t key_value_heads_;
  Activation activation_;
  bool drops_inside_mlp_;

  Norm attention_norm_;
  Linear query_;
  Linear key_value_;
  Dropout attention_dropout_;
  Linear attention_output_;
  Dropout attention_output_dropout_;
  Norm mlp_norm_;
  Linear mlp_in_;
  Linear mlp_multiplier_;  ///< if gated
  Linear mlp_out_;
  Dropout mlp_dropout_;
  std::vector<at::Tensor> parameters_;  ///< of all the above
};

}  // namespace lockstep
