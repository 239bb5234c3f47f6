#pragma once

#include "worker/models/description.hpp"

// Each family maps its config.json to options on the shared blocks. families.cpp lists them by model_type.
namespace lockstep {

std::vector<std::string> model_types();

/// By the reader of its model_type.
Architecture read_family(ModelDescription& description);

Architecture read_bert(ModelDescription& description);
Architecture read_distilbert(ModelDescription& description);
Architecture read_flex_bert(ModelDescription& description);
Architecture read_gemma3(ModelDescription& description);
Architecture read_gpt2(ModelDescription& description);
Architecture read_llama(ModelDescription& description);
Architecture read_mistral(ModelDescription& description);
Architecture read_modernbert(ModelDescription& description);
Architecture read_mosaic_bert(ModelDescription& description);
Architecture read_mpnet(ModelDescription& description);
Architecture read_phi3(ModelDescription& description);
Architecture read_qwen2(ModelDescription& description);
Architecture read_qwen3(ModelDescription& description);
Architecture read_roberta(ModelDescription& description);
Architecture read_smollm3(ModelDescription& description);
Architecture read_xlm_roberta(ModelDescription& description);

/// A family's defaults for the keys that most of them spell alike.
struct Sizes {
  std::int64_t vocabulary, hidden, intermediate, layers, heads, positions;
};

inline constexpr Sizes bert_base{30522, 768, 3072, 12, 12, 512};

/// An architecture of those sizes, whose blocks are all like `block`.
Architecture read_sizes(ModelDescription& description, const Sizes& defaults, const BlockOptions& block = {});

/// Given the sizes, shares the hidden one among the heads, and makes every block like `block`.
void lay_out_blocks(const ModelDescription& description, Architecture& architecture,
                    const BlockOptions& block = {});

/// Those of `transformers`' BERT and GPT-2 that would make another kind of model.
void refuse_flags(ModelDescription& description, const std::vector<std::string>& keys);

/// The keys of MosaicBERT and FlexBERT that choose among kernels which all give the same result.
void accept_kernel_switches(ModelDescription& description);

/// Megatron's: cut normal ones, smaller where they add to the residual stream.
InitStd megatron_init_std(const Architecture& architecture, double usual, double cutoff);

/// ModernBERT's names, which FlexBERT has too, under another prefix.
WeightNames modernbert_names();

}  // namespace lockstep
