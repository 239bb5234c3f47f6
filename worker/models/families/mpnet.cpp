#include <spdlog/fmt/fmt.h>

#include "worker/models/families/families.hpp"
#include "worker/models/relative_positions.hpp"

namespace lockstep {

Architecture read_mpnet(ModelDescription& description) {
  constexpr std::int64_t buckets = RelativePositions::buckets;
  if (description.size("relative_attention_num_buckets", buckets) != buckets)
    description.refuse("relative_attention_num_buckets",
                       fmt::format("{}, as transformers uses no other", buckets));
  Architecture a = read_roberta(description);
  a.family = "MPNet";
  a.vocab_size = description.size("vocab_size", 30527);
  a.pad_id = 1;  // whatever the config says
  a.classifier_head.input_dropout = a.classifier_head.dropout = a.token_head.dropout = a.embedding_dropout;

  a.names.prefix = "mpnet.";
  a.names.token_types.clear();
  a.names.relative_positions = "encoder.relative_attention_bias";
  a.names.query_key_value = {"attention.attn.q", "attention.attn.k", "attention.attn.v"};
  a.names.attention_output = "attention.attn.o";
  a.names.attention_norm = "attention.LayerNorm";
  return a;
}

}  // namespace lockstep
