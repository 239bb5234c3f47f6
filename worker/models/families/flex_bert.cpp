#include "common/errors.hpp"
#include "worker/models/families/families.hpp"
#include "worker/models/families/rotary_frequencies.hpp"

namespace lockstep {
namespace {

/// The kind of block that three keys choose. Those of the `initial` layers fall back on the others.
BlockOptions read_block(ModelDescription& description, bool initial) {
  const auto choice = [&](const std::string& key, const std::vector<std::string>& choices) {
    return description.choice(initial && description.has("initial_" + key) ? "initial_" + key : key, choices);
  };
  const std::string attention = choice("attention_layer", {"base", "rope", "parallel", "rope_parallel"});
  const std::string layer = choice("bert_layer", {"prenorm", "postnorm", "parallel_prenorm"});
  const std::string mlp = choice("mlp_layer", {"mlp", "glu", "parallel_glu"});
  const bool parallel = layer == "parallel_prenorm";
  if (attention.ends_with("parallel") != parallel || (mlp == "parallel_glu") != parallel) {
    throw InputError(
        "{0}: {1}attention_layer, {1}bert_layer and {1}mlp_layer are {2}, {3} and {4}, but either all or "
        "none "
        "must be parallel",
        description.origin(), initial ? "initial_" : "", attention, layer, mlp);
  }
  BlockOptions block{.gated = mlp != "mlp"};
  if (layer != "postnorm") block.norms = parallel ? NormPlacement::parallel : NormPlacement::before;
  if (attention.starts_with("rope")) block.rotary = 0;
  return block;
}

void read_blocks(ModelDescription& description, Architecture& a) {
  const BlockOptions usual = read_block(description, /*initial=*/false);
  const BlockOptions initial = read_block(description, /*initial=*/true);
  const std::int64_t initial_layers = description.count("num_initial_layers", 1);
  const auto window = description.size_or_none("sliding_window", {});
  const auto period = description.size_or_none("global_attn_every_n_layers", {});
  for (std::int64_t layer = 0; layer < a.layers; ++layer) {
    BlockOptions& block = a.blocks[layer] = layer < initial_layers ? initial : usual;
    if (!window || (period && layer % *period == 0)) continue;
    block.window = *window / 2;
    if (block.rotary) block.rotary = 1;
  }
  a.blocks.front().skips_first_norm = description.flag("skip_first_prenorm", false);

  const double base = description.positive("rotary_emb_base", 10000);
  const double local_base = description.positive_or_none("local_attn_rotary_emb_base", {}).value_or(base);
  if (!usual.rotary && !initial.rotary) return;
  a.rotaries = {{rotary_frequencies(description, a.head_size, base)},
                {rotary_frequencies(description, a.head_size, local_base)}};
}

InitStd read_init_std(ModelDescription& description, const Architecture& a) {
  const std::string method = description.choice("init_method", {"default", "normal", "full_megatron"});
  const double usual = description.positive("init_std", 0.02);
  const double cutoff = description.positive_or_none("init_cutoff_factor", 2).value_or(0);
  if (method == "full_megatron") return megatron_init_std(a, usual, cutoff);
  return {.usual = usual, .cutoff = method == "normal" ? cutoff : 0};
}

HeadOptions read_head(ModelDescription& description, const std::string& at, bool norm) {
  return {.dense = "head.dense",
          .norm = description.flag(at + "norm", norm) ? "head.norm" : "",
          .activation = description.activation(at + "act", Activation::silu),
          .bias = description.flag(at + "bias", false),
          .dropout = description.probability(at + "dropout", 0)};
}

WeightNames read_names(ModelDescription& description) {
  WeightNames names = modernbert_names();
  names.prefix = "bert.";
  names.layers = "encoder.layers.";
  names.parallel_in = "Wqkvff";
  names.parallel_norm = "norm";
  if (description.choice("embedding_layer", {"absolute_pos", "sans_pos"}) == "absolute_pos")
    names.positions = "embeddings.position_embeddings";
  if (!description.flag("embed_norm", true)) names.embedding_norm.clear();
  if (!description.flag("final_norm", false)) names.final_norm.clear();
  return names;
}

}  // namespace

Architecture read_flex_bert(ModelDescription& description) {
  accept_kernel_switches(description);
  refuse_flags(description, {"rotary_emb_interleaved"});

  Architecture a = read_sizes(description, bert_base);
  a.family = "FlexBert";
  read_blocks(description, a);
  a.names = read_names(description);
  a.takes_any_length = a.names.positions.empty();
  a.pad_id = description.token_id("pad_token_id", 0);
  a.activation = description.activation("hidden_act");
  a.ties_decoder = description.flag("tie_word_embeddings", true);
  a.init_std = read_init_std(description, a);

  a.rms_norm = description.choice("normalization", {"layernorm", "rmsnorm"}) == "rmsnorm";
  description.expect_members("norm_kwargs", {"eps", "bias"});
  a.norm_eps = description.positive("norm_kwargs.eps", 1e-5);
  a.biases = {.query_key_value = description.flag("attn_qkv_bias", false),
              .attention_output = description.flag("attn_out_bias", false),
              .mlp_in = description.flag("mlp_in_bias", false),
              .mlp_out = description.flag("mlp_out_bias", false),
              .norm = description.flag("norm_kwargs.bias", true),
              .decoder = description.flag("decoder_bias", true)};

  a.embedding_dropout = description.probability("embed_dropout_prob", 0);
  a.attention_dropout = description.probability("attention_probs_dropout_prob", 0);
  a.attention_output_dropout = description.probability("attn_out_dropout_prob", 0);
  a.mlp_dropout = description.probability("mlp_dropout_prob", 0);
  a.drops_inside_mlp = true;

  const std::string pooling = description.choice("pooling_type", {"cls", "mean", "max"});
  if (pooling != "cls") a.pooling = pooling == "mean" ? Pooling::mean : Pooling::max;
  a.token_head = a.classifier_head = read_head(description, "head_class_", /*norm=*/false);
  a.language_head = read_head(description, "head_pred_", /*norm=*/true);
  return a;
}

}  // namespace lockstep
