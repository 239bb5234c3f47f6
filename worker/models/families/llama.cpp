#include "common/errors.hpp"
#include "worker/models/families/families.hpp"
#include "worker/models/families/rotary_frequencies.hpp"

namespace lockstep {
namespace {

/// What Llama, Qwen2 and Mistral share, with no biases.
Architecture read_shared(ModelDescription& description, const char* family, const Sizes& sizes,
                         std::optional<std::int64_t> key_value_heads) {
  Architecture a =
      read_sizes(description, sizes, {.norms = NormPlacement::before, .gated = true, .rotary = 0});
  a.family = family;
  a.language_model_suffix = "ForCausalLM";
  a.is_decoder = a.rms_norm = true;
  a.head_size = description.size("head_dim", a.head_size);
  a.key_value_heads = description.size_or_none("num_key_value_heads", key_value_heads).value_or(a.heads);
  if (a.heads % a.key_value_heads != 0)
    description.refuse("num_key_value_heads", fmt::format("a divisor of the {} attention heads", a.heads));
  a.rotary_frequencies = {read_rotary_frequencies(description, a, {"rope_parameters", "rope_theta", 10000})};
  a.pad_id = description.token_id("pad_token_id", {});
  a.activation = description.activation("hidden_act", Activation::silu);
  a.norm_eps = description.positive("rms_norm_eps", 1e-6);
  a.biases = {false, false, false, false, false, false, false};
  a.ties_decoder = description.flag("tie_word_embeddings", false);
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

/// The config counts the token itself among those that it sees.
std::int64_t read_window(ModelDescription& description) {
  return description.size_or_none("sliding_window", 4096).value_or(0) - 1;
}

}  // namespace

Architecture read_llama(ModelDescription& description) {
  Architecture a = read_shared(description, "Llama", {32000, 4096, 11008, 32, 32, 2048}, {});
  a.biases.query_key_value = a.biases.attention_output = description.flag("attention_bias", false);
  a.biases.mlp_in = a.biases.mlp_multiplier = a.biases.mlp_out = description.flag("mlp_bias", false);
  return a;
}

Architecture read_qwen2(ModelDescription& description) {
  Architecture a = read_shared(description, "Qwen2", {151936, 4096, 22016, 32, 32, 32768}, 32);
  a.biases.query_key_value = true;
  if (!description.flag("use_sliding_window", false)) return a;
  const std::vector<std::string> types =
      description.choice_list("layer_types", {"full_attention", "sliding_attention"}, a.layers);
  const std::int64_t window = read_window(description);
  const std::int64_t first_local = types.empty() ? description.count("max_window_layers", 28) : 0;
  for (std::int64_t layer = first_local; layer < a.layers; ++layer) {
    if (types.empty() || types[layer] == "sliding_attention") a.blocks[layer].window = window;
  }
  return a;
}

Architecture read_mistral(ModelDescription& description) {
  if (description.has("layer_types"))
    description.refuse("layer_types", "absent: all of Mistral's layers have the same window");
  Architecture a = read_shared(description, "Mistral", {32000, 4096, 14336, 32, 32, 131072}, 8);
  for (BlockOptions& block : a.blocks) block.window = read_window(description);
  return a;
}

}  // namespace lockstep
