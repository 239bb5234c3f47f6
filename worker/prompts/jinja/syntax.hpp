#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "worker/prompts/jinja/lexer.hpp"

namespace lockstep::jinja {

struct Node {
  /// With what `text` and `parts` hold. A target is a name, a tuple of targets, or a namespace's attribute.
  enum class Kind : std::uint8_t {
    sequence,   ///< statements, or expressions to print
    choice,     ///< conditions, each with its outcome, then the last resort: the statement and the expression
    loop,       ///< target, items, condition, body, what stands for no items
    jump,       ///< `break` or `continue`
    set,        ///< target, value
    macro,      ///< its name; parameters (a name, or a keyword for one with a default), then the body
    capture,    ///< a body, whose text is the value
    undefined,  ///< what an `if` without `else` gives, or with its name a variable that is not yet set
    constant,   ///< `true`, `false` or `none`
    string,     ///< its text
    number,     ///< its digits
    name,       ///< a variable
    list,       ///< items
    tuple,      ///< items
    map,        ///< keys, each with its value
    attribute,  ///< its name; owner
    item,       ///< owner, key
    slice,      ///< owner, start, end, step
    call,       ///< what is called, arguments
    filter,     ///< its name; operand, arguments
    test,       ///< its name; operand, arguments
    keyword,    ///< an argument's name; value
    unpacking,  ///< `*` or `**`; the arguments
    unary,      ///< the operator; operand
    binary,     ///< the operator; operands
    comparison,  ///< the first operand, then a keyword for each operator with the next
  };

  Kind kind;
  std::string text{};
  std::vector<Node> parts{};
  int height = 1;
};

/// Treats white space as `transformers` does, with trim_blocks and lstrip_blocks.
Node parse(std::string_view source);

}  // namespace lockstep::jinja
