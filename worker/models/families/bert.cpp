#include "worker/models/families/families.hpp"

namespace lockstep {

Architecture read_bert(ModelDescription& description) {
  description.choice("position_embedding_type", {"absolute"});
  for (const char* key : {"is_decoder", "add_cross_attention"}) {
    if (description.flag(key, false))
      description.refuse(key, "false: Lockstep trains this family as an encoder");
  }

  Architecture a;
  a.classifier_class = "BertForSequenceClassification";
  a.vocab_size = description.size("vocab_size", 30522);
  a.hidden_size = description.size("hidden_size", 768);
  a.intermediate_size = description.size("intermediate_size", 3072);
  a.layers = description.size("num_hidden_layers", 12);
  a.heads = description.size("num_attention_heads", 12);
  a.positions = description.size("max_position_embeddings", 512);
  a.segments = description.size("type_vocab_size", 2);
  a.pad_id = description.token_id("pad_token_id", 0);
  a.activation = description.activation("hidden_act");
  a.norm_eps = description.positive("layer_norm_eps", 1e-12);
  a.init_deviation = description.positive("initializer_range", 0.02);

  const double dropout = description.probability("hidden_dropout_prob", 0.1);
  a.embedding_dropout = a.attention_output_dropout = a.mlp_dropout = dropout;
  a.attention_dropout = description.probability("attention_probs_dropout_prob", 0.1);
  a.head_dropout = description.probability("classifier_dropout", dropout);

  a.names = {.prefix = "bert.",
             .words = "embeddings.word_embeddings",
             .positions = "embeddings.position_embeddings",
             .segments = "embeddings.token_type_embeddings",
             .embedding_norm = "embeddings.LayerNorm",
             .layers = "encoder.layer.",
             .query_key_value = {"attention.self.query", "attention.self.key", "attention.self.value"},
             .attention_output = "attention.output.dense",
             .attention_norm = "attention.output.LayerNorm",
             .mlp_in = "intermediate.dense",
             .mlp_out = "output.dense",
             .mlp_norm = "output.LayerNorm",
             .head_dense = "bert.pooler.dense",
             .head_output = "classifier"};
  return a;
}

}  // namespace lockstep
