#include "worker/models/families/families.hpp"

namespace lockstep {

Architecture read_roberta(ModelDescription& description) {
  Architecture a = read_bert(description);
  a.family = "Roberta";
  a.vocab_size = description.size("vocab_size", 50265);
  a.pad_id = description.token_id("pad_token_id", 1);
  if (!a.pad_id) description.refuse("pad_token_id", "a token id: RoBERTa's positions start after it");
  a.positions_follow_pad = true;

  a.classifier_head.dense = "classifier.dense";
  a.classifier_head.input_dropout = a.classifier_head.dropout;
  a.language_head = {"lm_head.dense", "lm_head.layer_norm", Activation::gelu};

  a.names.prefix = "roberta.";
  a.names.classifier = "classifier.out_proj";
  a.names.decoder = "lm_head.decoder";
  a.names.tied_decoder_bias = "lm_head";
  a.names.pooler = WeightNames{}.pooler;
  a.names.next_segment = WeightNames{}.next_segment;
  return a;
}

Architecture read_xlm_roberta(ModelDescription& description) {
  Architecture a = read_roberta(description);
  a.family = "XLMRoberta";
  a.vocab_size = description.size("vocab_size", bert_base.vocabulary);
  return a;
}

}  // namespace lockstep
