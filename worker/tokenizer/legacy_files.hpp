#pragma once

#include "worker/tokenizer/model.hpp"
#include "worker/tokenizer/source_files.hpp"

namespace lockstep::tokenization {

/// The model of a folder without tokenizer.json: WordPiece from vocab.txt, or else BPE from vocab.json and
/// merges.txt. These files hold no options; the tokenizer's class supplies them.
ModelSpec read_legacy_model(const SourceFiles& source);

}  // namespace lockstep::tokenization
