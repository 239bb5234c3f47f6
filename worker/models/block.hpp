#pragma once

#include "worker/models/attention.hpp"
#include "worker/models/mlp.hpp"

namespace lockstep {

/// Attention and an MLP, each with a residual sum, and norms on its input, its output or that sum. The norms
/// that a family lacks change nothing.
class Block {
 public:
  Block(LayerFactory& factory, std::int64_t layer);

  /// From [tokens, hidden] to the rows that are read; the others go no further than attention. The
  /// input may lack its operand.
  Hidden forward(const Hidden& input, const BlockContext& context, const ReadRows& read,
                 bool makes_operand) const;

  /// Whether it can use its input's operand, as it has no norm to apply first.
  bool reads_operand() const { return !before_attention_.weight.defined(); }

  const std::vector<at::Tensor>& parameters() const { return parameters_; }

 private:
  Norm before_attention_;
  std::optional<SelfAttention> attention_;
  Norm after_attention_;
  Dropout attention_dropout_;
  Norm before_mlp_;
  std::optional<Mlp> mlp_;
  Norm after_mlp_;
  Norm after_sum_;
  bool norms_sums_ = false;             ///< the residual stream goes through the norms
  bool is_parallel_ = false;            ///< the MLP reads what attention does
  std::vector<at::Tensor> parameters_;  ///< of all the above
};

}  // namespace lockstep
