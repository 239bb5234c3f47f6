#pragma once

#include <ctime>

#include "worker/prompts/jinja/value.hpp"

// Jinja as `transformers` runs chat templates. A template either gives the text that it gives there, or a
// Fault.
namespace lockstep::jinja {

/// `variables` is an object, and `now` is what strftime_now() writes. Time and memory are bounded, as a
/// template comes with a model.
std::string render(const Node& tree, const nlohmann::ordered_json& variables, const std::tm& now = {},
                   Limits limits = {});

}  // namespace lockstep::jinja
