#include "worker/models/families/llama.hpp"

#include "common/errors.hpp"

namespace lockstep {

Architecture read_like_llama(ModelDescription& description, const LlamaDefaults& defaults) {
  Architecture a =
      read_sizes(description, defaults.sizes, {.norms = NormPlacement::before, .gated = true, .rotary = 0});
  a.family = defaults.family;
  a.language_model_suffix = "ForCausalLM";
  a.is_decoder = a.rms_norm = true;
  a.head_size = description.size("head_dim", defaults.head_size.value_or(a.head_size));
  a.key_value_heads =
      description.size_or_none("num_key_value_heads", defaults.key_value_heads).value_or(a.heads);
  if (a.heads % a.key_value_heads != 0)
    description.refuse("num_key_value_heads", fmt::format("a divisor of the {} attention heads", a.heads));
  a.rotaries = {read_rotary(description, a, defaults.rotary)};
  a.pad_id = description.token_id("pad_token_id", defaults.pad_id);
  a.activation = description.activation("hidden_act", Activation::silu);
  a.norm_eps = description.positive("rms_norm_eps", defaults.norm_eps);
  a.biases = {false, false, false, false, false, false, false};
  a.ties_decoder = description.flag("tie_word_embeddings", defaults.ties_decoder);
  a.init_std.usual = description.positive("initializer_range", 0.02);
  a.attention_dropout = description.probability("attention_dropout", 0);

  a.names = {.prefix = "model.",
             .words = "embed_tokens",
             .final_norm = "norm",
             .layers = "layers.",
             .query_key_value = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
             .attention_output = "self_attn.o_proj",
             .attention_norm = "input_layernorm",
             .mlp_in = {"mlp.gate_proj", "mlp.up_proj"},
             .mlp_out = "mlp.down_proj",
             .mlp_norm = "post_attention_layernorm",
             .token_classifier = "score",
             .decoder = "lm_head"};
  return a;
}

void read_attention_bias(ModelDescription& description, Architecture& architecture) {
  Biases& biases = architecture.biases;
  biases.query_key_value = biases.attention_output = description.flag("attention_bias", false);
}

void read_mlp_bias(ModelDescription& description, Architecture& architecture) {
  Biases& biases = architecture.biases;
  biases.mlp_in = biases.mlp_multiplier = biases.mlp_out = description.flag("mlp_bias", false);
}

// The config counts the token itself among those that it sees.
std::int64_t read_window(ModelDescription& description, std::optional<std::int64_t> fallback) {
  return description.size_or_none("sliding_window", fallback).value_or(0) - 1;
}

std::vector<bool> read_local_layers(ModelDescription& description, const Architecture& architecture,
                                    const std::function<bool(std::int64_t)>& by_default) {
  const std::vector<std::string> types =
      description.choice_list("layer_types", {"full_attention", "sliding_attention"}, architecture.layers);
  std::vector<bool> are_local(architecture.layers);
  for (std::int64_t layer = 0; layer < architecture.layers; ++layer)
    are_local[layer] = types.empty() ? by_default(layer) : types[layer] == "sliding_attention";
  return are_local;
}

Architecture read_llama(ModelDescription& description) {
  Architecture a = read_like_llama(description, {"Llama", {32000, 4096, 11008, 32, 32, 2048}});
  read_attention_bias(description, a);
  read_mlp_bias(description, a);
  return a;
}

Architecture read_mistral(ModelDescription& description) {
  if (description.has("layer_types"))
    description.refuse("layer_types", "absent: all of Mistral's layers have the same window");
  Architecture a = read_like_llama(description, {"Mistral", {32000, 4096, 14336, 32, 32, 131072}, 8});
  for (BlockOptions& block : a.blocks) block.window = read_window(description);
  return a;
}

}  // namespace lockstep
