#include "worker/models/families/families.hpp"

namespace lockstep {

Architecture read_roberta(ModelDescription& description) {
  Architecture a = read_bert(description);
  a.classifier_class = "RobertaForSequenceClassification";
  a.vocab_size = description.size("vocab_size", 50265);
  a.pad_id = description.token_id("pad_token_id", 1);
  if (!a.pad_id) description.refuse("pad_token_id", "a token id: RoBERTa's positions start after it");
  a.positions_follow_pad = true;
  a.head_input_dropout = a.head_dropout;

  a.names.prefix = "roberta.";
  a.names.head_dense = "classifier.dense";
  a.names.head_output = "classifier.out_proj";
  return a;
}

}  // namespace lockstep
