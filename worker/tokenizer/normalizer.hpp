#pragma once

#include <optional>

#include "worker/tokenizer/aligned_text.hpp"
#include "worker/tokenizer/json_node.hpp"
#include "worker/tokenizer/unicode.hpp"

namespace lockstep::tokenization {

/// Rewrites a text before it is split into words.
using Normalizer = Rewrite;

struct BertNormalizerOptions {
  bool clean_text = true;             ///< drop control characters, and make all white space a blank
  bool space_ideographs = true;       ///< make each CJK character a word
  std::optional<bool> strip_accents;  ///< follows `lowercase` if unset
  bool lowercase = true;
};

Normalizer bert_normalizer(const BertNormalizerOptions& options);

Normalizer normal_form(NormalForm form);

/// From a Replace normalizer or decoder.
Rewrite read_replace(const JsonNode& node);

/// From the `normalizer` of tokenizer.json. Null leaves texts as they are.
Normalizer read_normalizer(const JsonNode& node);

}  // namespace lockstep::tokenization
