#pragma once

#include <cstdint>
#include <string_view>

#include "worker/tokenizer/model.hpp"
#include "worker/tokenizer/source_files.hpp"

namespace lockstep::tokenization {

/// The class that AutoTokenizer picks. The generic one runs tokenizer.json as written. The others take only
/// its vocabulary and merges (the last three also its post-processor), and build the rest from their options.
enum class TokenizerClass : std::uint8_t { generic, bert, roberta, gpt2, llama, qwen2 };

/// As `tokenizer_class` spells it.
std::string_view class_name(TokenizerClass tokenizer_class);

/// `options` is tokenizer_config.json and `description` tokenizer.json; either may be missing.
TokenizerClass choose_class(const SourceFiles& source, const JsonNode& options, const JsonNode& description,
                            const ModelSpec& model);

}  // namespace lockstep::tokenization
