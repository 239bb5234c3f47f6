#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/tokenizer/added_tokens.hpp"
#include "worker/tokenizer/decoder.hpp"
#include "worker/tokenizer/model.hpp"
#include "worker/tokenizer/normalizer.hpp"
#include "worker/tokenizer/post_processor.hpp"
#include "worker/tokenizer/pre_tokenizer.hpp"
#include "worker/tokenizer/source_files.hpp"
#include "worker/tokenizer/tokenizer_config.hpp"
#include "worker/tokenizer/word_cache.hpp"

namespace lockstep::tokenization {

/// The stages of a tokenizer, in the order in which a text meets them.
struct Pipeline {
  AddedTokens added_tokens;
  Normalizer normalize;
  PreTokenizer pre_tokenizer;
  std::unique_ptr<const Model> model;
  PostProcessor post_processor;
  Decoder decode;

  TokenizerConfig config;
  JsonNode description;  ///< tokenizer.json, which may be missing; large, so a Tokenizer drops it
  JsonNode stages;       ///< what `normalize`, `pre_tokenizer` and `decode` were read from
  ModelOptions model_options;
  std::uint32_t cache_owner = WordCache::new_owner();
  std::int64_t vocab_size = 0;
  std::optional<TokenId> pad_id;
  std::vector<TokenId> special_ids;  ///< sorted

  /// The special token with a role such as "eos_token".
  std::optional<TokenId> special_id(const std::string& role) const;
};

/// Puts together the stages that these files describe.
Pipeline read_pipeline(const SourceFiles& source);

}  // namespace lockstep::tokenization
