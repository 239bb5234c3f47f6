#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/prompts/jinja_lexer.hpp"

namespace lockstep::jinja {

struct Node {
  /// With what `text` and `parts` hold.
  enum class Kind : std::uint8_t {
    sequence,   ///< statements, or expressions to print
    choice,     ///< condition, then, otherwise: both the statement and the expression
    loop,       ///< the variable; list, body
    set,        ///< the variable; value
    string,     ///< its text
    number,     ///< its digits
    name,       ///< a variable or a constant
    list,       ///< items
    item,       ///< owner, key
    slice,      ///< owner, start, end
    operation,  ///< the operator, or `|filter`, `.method`, `is test` or `function()`; its operands
  };

  Kind kind;
  std::string text{};
  std::vector<Node> parts{};
  int height = 1;
};

/// Treats white space as `transformers` does, with trim_blocks and lstrip_blocks.
Node parse(std::string_view source);

}  // namespace lockstep::jinja
