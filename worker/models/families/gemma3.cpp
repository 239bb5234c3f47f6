#include <cmath>

#include "worker/models/families/llama.hpp"

namespace lockstep {

Architecture read_gemma3(ModelDescription& description) {
  refuse_flags(description, {"use_bidirectional_attention"});
  if (description.has("final_logit_softcapping"))
    description.refuse("final_logit_softcapping", "null, as Lockstep does not cap logits");
  description.has("attn_logit_softcapping");  // which Gemma 3 ignores

  Architecture a =
      read_like_llama(description, {.family = "Gemma3",
                                    .sizes = {262208, 2304, 9216, 26, 8, 131072},
                                    .key_value_heads = 4,
                                    .head_size = 256,
                                    .pad_id = 0,
                                    .ties_decoder = true,
                                    .rotary = {"rope_parameters.full_attention", "rope_theta", 1e6}});
  a.rotaries.push_back(read_rotary(
      description, a,
      {"rope_parameters.sliding_attention", "rope_local_base_freq", 1e4, /*takes_rope_scaling=*/false}));
  read_attention_bias(description, a);
  a.activation = description.activation("hidden_activation", Activation::gelu_tanh);
  a.class_infix = "Text";
  a.norms_add_one = true;
  a.embedding_scale = std::sqrt(static_cast<double>(a.hidden_size));

  const std::int64_t period = description.size("sliding_window_pattern", 6);
  const std::vector<bool> are_local =
      read_local_layers(description, a, [&](std::int64_t layer) { return (layer + 1) % period != 0; });
  for (std::int64_t layer = 0; BlockOptions& block : a.blocks) {
    const bool is_local = are_local[layer++];
    block.norms = NormPlacement::around;
    block.window = is_local ? read_window(description) : -1;
    block.rotary = is_local ? 1 : 0;
    block.query_scale =
        std::sqrt(static_cast<double>(a.head_size) / description.positive("query_pre_attn_scalar", 256));
  }

  a.names.query_norm = "self_attn.q_norm";
  a.names.key_norm = "self_attn.k_norm";
  a.names.attention_output_norm = "post_attention_layernorm";
  a.names.mlp_norm = "pre_feedforward_layernorm";
  a.names.mlp_output_norm = "post_feedforward_layernorm";
  return a;
}

}  // namespace lockstep
