#pragma once

#include "worker/tokenizer/aligned_text.hpp"
#include "worker/tokenizer/json_node.hpp"

namespace lockstep::tokenization {

/// From a Precompiled normalizer: SentencePiece's table of replacements, mostly NFKC's, applied as
/// `tokenizers` does. A grapheme cluster of under 6 bytes that starts with a key is replaced whole, by the
/// shortest such key's text. In any other cluster each character is replaced alone.
Rewrite read_precompiled(const JsonNode& node);

}  // namespace lockstep::tokenization
