#pragma once

#include <nlohmann/json_fwd.hpp>

#include "worker/prompts/jinja_syntax.hpp"

// The part of Jinja that chat templates use for plain conversations. A template either gives the text that it
// gives in `transformers`, or a Fault.
namespace lockstep::jinja {

/// `variables` is an object. Time and memory are bounded, as a template comes with a model.
std::string render(const Node& tree, const nlohmann::json& variables);

}  // namespace lockstep::jinja
