#pragma once

#include <string>

#include <nlohmann/json_fwd.hpp>

// Tools and their calls, in the one form that chat templates take. Any fault is a table::BadRow.
namespace lockstep::prompts {

/// Its objects keep the order of their keys, which templates print.
using Json = nlohmann::ordered_json;

/// Json::empty() is false for any text.
bool is_empty_text(const Json& json);

/// Discarded if the text is not JSON, or is nested too deeply. A whole number beyond 64 bits becomes a
/// binary value of its digits, which templates and python_json() write as they are.
Json parse_json(const std::string& text);

/// A list of {type: function, function: {name, ...}}, from a cell that has those or bare functions. Null if
/// there are none.
Json read_tools(const std::string& cell);

/// A list of {type: function, function: {name, arguments}}, whose arguments are objects. `calls` is one call
/// or a list, bare or in that form, or JSON text of either. `number` is the turn's.
Json read_calls(Json calls, std::size_t number);

/// As Python's json.dumps() writes it, with all characters as they are.
std::string python_json(const Json& json);

}  // namespace lockstep::prompts
