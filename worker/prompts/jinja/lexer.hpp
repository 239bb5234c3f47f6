#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::jinja {

/// Thrown at what is wrong or not supported in a template, and by its raise_exception().
struct Fault {
  std::string problem;
};

struct Token {
  enum class Kind : std::uint8_t {
    data,    ///< text between tags
    string,  ///< with its escapes resolved
    number,
    name,
    sign,  ///< an operator or a bracket, or one of `{{`, `}}`, `{%` and `%}`
    end,
  };

  Kind kind;
  std::string text;
};

/// Ends with an `end`. Comments, and the white space that tags remove, are gone.
std::vector<Token> tokenize(std::string_view source);

/// Python's str.strip(), on either side.
std::string_view strip(std::string_view text, bool left = true, bool right = true);

}  // namespace lockstep::jinja
