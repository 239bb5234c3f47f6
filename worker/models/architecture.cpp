#include "worker/models/architecture.hpp"

namespace lockstep {
namespace {

std::int64_t attention_width(const Architecture& a) {
  return 2 * (a.heads + a.key_value_heads) * a.head_size;
}

/// The weights that a token is multiplied by in all blocks.
std::int64_t block_weights(const Architecture& a) {
  std::int64_t rows = 0;
  for (const BlockOptions& block : a.blocks)
    rows += attention_width(a) + (block.gated ? 3 : 2) * a.intermediate_size;
  return rows * a.hidden_size;
}

}  // namespace

std::string Architecture::embedder_class(const EmbedderOptions& options) const {
  if (!options.pretraining_heads) return family + class_infix + "Model";
  return names.next_segment == WeightNames{}.next_segment ? language_model_class()
                                                          : family + "ForPreTraining";
}

// For each key, a block multiplies a token by that key and by its value.
std::int64_t Architecture::attention_parity() const {
  return block_weights(*this) / (2 * layers * heads * head_size);
}

double Architecture::flops_per_token() const { return 6 * static_cast<double>(block_weights(*this)); }

// The last block keeps less than the others, which leaves room for the backward pass's own tensors. With
// checkpointing a block keeps its input, and one block at a time has the rest, and its gradients. A gated
// MLP is counted as ATen runs it; the CPU's kernel keeps one tensor fewer.
std::int64_t Architecture::activation_floats_per_token(bool recomputes) const {
  const std::int64_t hidden_rows = lora.enabled && lora.dropout > 0 ? 7 : 4;
  std::int64_t all = 0;
  for (const BlockOptions& block : blocks) {
    all += hidden_rows * hidden_size + attention_width(*this) + (block.gated ? 4 : 2) * intermediate_size;
    if (block.norms == NormPlacement::around) all += 2 * hidden_size;
    if (!names.query_norm.empty()) all += (heads + key_value_heads) * head_size;
  }
  return recomputes ? layers * hidden_size + all / layers * 3 / 2 : all;
}

}  // namespace lockstep
