#pragma once

#include "worker/prompts/jinja/syntax.hpp"

namespace lockstep::jinja {

/// Jinja decides from a template's text which variables are a block's own: those that no enclosing block
/// names, and whose first use in it is a `set` or a `macro` outside any `if`. They hide the template's
/// arguments from the block's start on, so this puts a `set` to something undefined there for each.
void declare_locals(Node& tree);

}  // namespace lockstep::jinja
