#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

#include "worker/tokenizer/pipeline.hpp"

namespace lockstep::tokenization {

/// An added token as the files list it, without its id.
nlohmann::json describe(const AddedToken& token);

/// The tokenizer.json that alone runs as `pipeline`, which was read from `source`.
nlohmann::json describe(const SourceFiles& source, const Pipeline& pipeline);

/// The text of that file.
std::string description_text(nlohmann::json description);

}  // namespace lockstep::tokenization
