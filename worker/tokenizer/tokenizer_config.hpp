#pragma once

#include <map>
#include <string>
#include <vector>

#include "worker/tokenizer/added_tokens.hpp"
#include "worker/tokenizer/model.hpp"
#include "worker/tokenizer/normalizer.hpp"
#include "worker/tokenizer/source_files.hpp"

namespace lockstep::tokenization {

/// The class that AutoTokenizer picks. The generic one runs tokenizer.json as written. The others take only
/// its vocabulary and merges (GPT-2 also its post-processor), and build the rest from their own options.
enum class TokenizerClass { generic, bert, roberta, gpt2 };

/// What `transformers` 5 makes of tokenizer_config.json, special_tokens_map.json and added_tokens.json.
struct TokenizerConfig {
  TokenizerClass tokenizer_class = TokenizerClass::generic;
  /// The text of each special token by its role, such as "pad_token", with the class's defaults.
  std::map<std::string, std::string> special_tokens;
  /// Those of all the files, special tokens included, in the order in which they get their ids.
  std::vector<AddedToken> added_tokens;
  BertNormalizerOptions bert_normalizer;  ///< BERT
  bool add_prefix_space = false;          ///< RoBERTa and GPT-2
  bool add_bos_token = false;             ///< GPT-2 without tokenizer.json
  bool add_eos_token = false;             ///< GPT-2 without tokenizer.json
  bool truncate_left = false;             ///< a text that is too long loses its start, not its end
};

/// `description` is tokenizer.json, which may be missing, and `model` the model that the files hold.
TokenizerConfig read_tokenizer_config(const SourceFiles& source, const JsonNode& description,
                                      const ModelSpec& model);

}  // namespace lockstep::tokenization
