#include "worker/models/families/llama.hpp"

namespace lockstep {

// Phi-4 has this type too.
Architecture read_phi3(ModelDescription& description) {
  Architecture a = read_like_llama(
      description,
      {.family = "Phi3",
       .sizes = {32064, 3072, 8192, 32, 32, 4096},
       .pad_id = 32000,
       .norm_eps = 1e-5,
       .rotary = {
           .parameters = "rope_parameters", .base = "rope_theta", .default_base = 1e4, .is_phi = true}});
  for (BlockOptions& block : a.blocks) block.window = read_window(description, std::nullopt);
  a.attention_output_dropout = a.mlp_dropout = description.probability("resid_pdrop", 0);
  a.names.query_key_value = {"self_attn.qkv_proj"};
  a.names.mlp_in = {"mlp.gate_up_proj"};
  return a;
}

}  // namespace lockstep
