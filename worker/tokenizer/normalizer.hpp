#pragma once

#include <functional>
#include <optional>
#include <string>

#include "worker/tokenizer/json_node.hpp"

namespace lockstep::tokenization {

/// Rewrites a UTF-8 text in place before it is split into words.
using Normalizer = std::function<void(std::string& text)>;

struct BertNormalizerOptions {
  bool clean_text = true;             ///< drop control characters, and make all white space a blank
  bool space_ideographs = true;       ///< make each CJK character a word
  std::optional<bool> strip_accents;  ///< follows `lowercase` if unset
  bool lowercase = true;
};

Normalizer bert_normalizer(const BertNormalizerOptions& options);

/// From the `normalizer` of tokenizer.json. Null leaves texts as they are.
Normalizer read_normalizer(const JsonNode& node);

}  // namespace lockstep::tokenization
