#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "worker/tokenizer/model.hpp"
#include "worker/tokenizer/source_files.hpp"

namespace lockstep::tokenization {

/// A class of `transformers`. It gives the default special tokens, and the stages of a tokenizer that has no
/// tokenizer.json.
enum class TokenizerClass : std::uint8_t {
  generic,
  bert,
  roberta,
  gpt2,
  llama,
  qwen2,
  gemma,
  mpnet,
  xlm_roberta
};

/// Whether the class has BERT's stages and their options.
inline bool is_wordpiece(TokenizerClass tokenizer_class) {
  return tokenizer_class == TokenizerClass::bert || tokenizer_class == TokenizerClass::mpnet;
}

/// Whether `transformers` 5 runs tokenizer.json as written beside this type of model, whichever class is
/// named.
bool imposes_generic_class(std::string_view model_type);

/// As `tokenizer_class` spells it.
std::string_view class_name(TokenizerClass tokenizer_class);

/// The class that tokenizer_config.json (`options`) names, or else config.json or the model's type. Nothing
/// if none does, or if that class is for another kind of vocabulary.
std::optional<TokenizerClass> find_named_class(const SourceFiles& source, const JsonNode& options,
                                               const ModelSpec& model);

/// The class whose defaults count. `description` is tokenizer.json; it and `options` may be missing.
TokenizerClass choose_class(const SourceFiles& source, const JsonNode& options, const JsonNode& description,
                            const ModelSpec& model);

}  // namespace lockstep::tokenization
