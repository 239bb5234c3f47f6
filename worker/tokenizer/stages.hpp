#pragma once

#include <nlohmann/json_fwd.hpp>

#include "worker/tokenizer/source_files.hpp"
#include "worker/tokenizer/tokenizer_config.hpp"

// A tokenizer's stages are an object with the `normalizer`, `pre_tokenizer` and `decoder` of tokenizer.json.
namespace lockstep::tokenization {

/// Those that a class builds from `options`, which is tokenizer_config.json. For BERT, MPNet, RoBERTa, GPT-2
/// and Qwen2.
nlohmann::json class_stages(TokenizerClass tokenizer_class, const JsonNode& options);

/// Those of `description`, which is tokenizer.json, or those of the class if there is no such file. The file
/// yields only to an option that is written out, and that `transformers` 4 applies to it.
JsonNode read_stages(const SourceFiles& source, const JsonNode& description, const TokenizerConfig& config);

/// Whether `stage` is of this type, or is a Sequence with a step that is.
bool has_step(const nlohmann::json& stage, std::string_view type);

}  // namespace lockstep::tokenization
