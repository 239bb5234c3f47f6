#include "worker/models/families/families.hpp"

#include <cmath>

#include <nlohmann/json.hpp>

#include "common/errors.hpp"
#include "worker/models/changes.hpp"

namespace lockstep {
namespace {

const std::map<std::string, Architecture (*)(ModelDescription&)>& readers() {
  static const std::map<std::string, Architecture (*)(ModelDescription&)> table{
      {"bert", read_bert},
      {"distilbert", read_distilbert},
      {"flex_bert", read_flex_bert},
      {"gemma3_text", read_gemma3},
      {"gpt2", read_gpt2},
      {"llama", read_llama},
      {"mistral", read_mistral},
      {"modernbert", read_modernbert},
      {"mosaic_bert", read_mosaic_bert},
      {"mpnet", read_mpnet},
      {"phi3", read_phi3},
      {"qwen2", read_qwen2},
      {"qwen3", read_qwen3},
      {"roberta", read_roberta},
      {"smollm3", read_smollm3},
      {"xlm-roberta", read_xlm_roberta}};
  return table;
}

/// `transformers` gives every decoder the same classifiers.
void add_decoder_heads(ModelDescription& description, Architecture& architecture) {
  architecture.pooling = Pooling::last;
  architecture.trailing_pad_id = description.token_id("pad_token_id", {});
  architecture.names.classifier = "score";
  architecture.biases.classifier = false;
  architecture.token_head.dropout =
      description.probability("classifier_dropout", description.probability("hidden_dropout", 0.1));
}

}  // namespace

std::vector<std::string> model_types() {
  std::vector<std::string> types;
  for (const auto& [type, reader] : readers()) types.push_back(type);
  for (const char* type : {"bert", "gpt2", "roberta"})
    types.push_back(std::string(changed_type_prefix) + type);
  return types;
}

Architecture read_family(ModelDescription& description) {
  const std::string type = description.model_type();
  const std::string family = unchanged_type(type);
  Architecture architecture = readers().at(family)(description);
  if (architecture.is_decoder && description.stored("is_causal") == false)
    description.refuse("is_causal", "true, as Lockstep has no decoder whose tokens see later ones");
  if (architecture.is_decoder) add_decoder_heads(description, architecture);
  if (family != type) read_algorithms(description, architecture);
  return architecture;
}

Architecture read_sizes(ModelDescription& description, const Sizes& defaults, const BlockOptions& block) {
  Architecture a;
  a.vocab_size = description.size("vocab_size", defaults.vocabulary);
  a.hidden_size = description.size("hidden_size", defaults.hidden);
  a.intermediate_size = description.size("intermediate_size", defaults.intermediate);
  a.layers = description.size("num_hidden_layers", defaults.layers);
  a.heads = description.size("num_attention_heads", defaults.heads);
  a.positions = description.size("max_position_embeddings", defaults.positions);
  lay_out_blocks(description, a, block);
  return a;
}

void lay_out_blocks(const ModelDescription& description, Architecture& architecture,
                    const BlockOptions& block) {
  Architecture& a = architecture;
  if (a.hidden_size % a.heads != 0) {
    throw InputError("{}: the hidden size {} does not divide into {} attention heads", description.origin(),
                     a.hidden_size, a.heads);
  }
  a.key_value_heads = a.heads;
  a.head_size = a.hidden_size / a.heads;
  a.blocks.assign(a.layers, block);
}

void refuse_flags(ModelDescription& description, const std::vector<std::string>& keys) {
  for (const std::string& key : keys) {
    if (description.flag(key, false))
      description.refuse(key, "false: Lockstep has no such variant of this family");
  }
}

void accept_kernel_switches(ModelDescription& description) {
  for (const char* key : {"padding", "unpad_embeddings", "pad_logits", "sparse_prediction", "use_fa2",
                          "deterministic_fa2", "use_sdpa_attn_mask"}) {
    description.has(key);
  }
}

InitStd megatron_init_std(const Architecture& architecture, double usual, double cutoff) {
  const double output = usual / std::sqrt(2 * static_cast<double>(architecture.layers));
  return {usual, output, output, 1 / std::sqrt(static_cast<double>(architecture.hidden_size)), cutoff};
}

}  // namespace lockstep
