#include "worker/models/families/families.hpp"
#include "worker/models/families/rotary_frequencies.hpp"

namespace lockstep {
namespace {

void read_attention_pattern(ModelDescription& description, Architecture& a) {
  a.rotaries = {
      read_rotary(description, a, {"rope_parameters.full_attention", "global_rope_theta", 160000}),
      read_rotary(description, a, {"rope_parameters.sliding_attention", "local_rope_theta", 10000})};
  const std::vector<std::string> types =
      description.choice_list("layer_types", {"full_attention", "sliding_attention"}, a.layers);
  const std::int64_t period = types.empty() ? description.size("global_attn_every_n_layers", 3) : 1;
  const std::int64_t window = description.size("local_attention", 128) / 2;
  for (std::int64_t layer = 0; layer < a.layers; ++layer) {
    const bool local = types.empty() ? layer % period != 0 : types[layer] == "sliding_attention";
    a.blocks[layer].rotary = local ? 1 : 0;
    a.blocks[layer].window = local ? window : -1;
  }
}

}  // namespace

WeightNames modernbert_names() {
  return {.prefix = "model.",
          .words = "embeddings.tok_embeddings",
          .embedding_norm = "embeddings.norm",
          .final_norm = "final_norm",
          .layers = "layers.",
          .query_key_value = {"attn.Wqkv"},
          .attention_output = "attn.Wo",
          .attention_norm = "attn_norm",
          .mlp_in = {"mlp.Wi"},
          .mlp_out = "mlp.Wo",
          .mlp_norm = "mlp_norm",
          .decoder = "decoder"};
}

Architecture read_modernbert(ModelDescription& description) {
  Architecture a = read_sizes(description, {50368, 768, 1152, 22, 12, 8192},
                              {.norms = NormPlacement::before, .gated = true});
  a.family = "ModernBert";
  a.blocks.front().skips_first_norm = true;
  read_attention_pattern(description, a);
  a.pad_id = description.token_id("pad_token_id", 50283);
  a.activation = description.activation("hidden_activation");
  a.norm_eps = description.positive("norm_eps", 1e-5);
  a.ties_decoder = description.flag("tie_word_embeddings", true);
  a.init_std = megatron_init_std(a, description.positive("initializer_range", 0.02),
                                 description.positive_or_none("initializer_cutoff_factor", 2).value_or(3));

  a.biases.query_key_value = a.biases.attention_output = description.flag("attention_bias", false);
  a.biases.mlp_in = a.biases.mlp_out = description.flag("mlp_bias", false);
  a.biases.norm = description.flag("norm_bias", false);
  a.biases.decoder = description.flag("decoder_bias", true);

  a.embedding_dropout = description.probability("embedding_dropout", 0);
  a.attention_dropout = a.attention_output_dropout = description.probability("attention_dropout", 0);
  a.mlp_dropout = description.probability("mlp_dropout", 0);
  a.drops_inside_mlp = true;

  if (description.choice("classifier_pooling", {"cls", "mean"}) == "mean") a.pooling = Pooling::mean;
  a.classifier_head =
      a.language_head = {"head.dense", "head.norm", description.activation("classifier_activation"),
                         description.flag("classifier_bias", false)};
  a.classifier_head.dropout = description.probability("classifier_dropout", 0);
  a.token_head = a.classifier_head;
  a.names = modernbert_names();
  return a;
}

}  // namespace lockstep
