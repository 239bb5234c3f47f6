#pragma once

#include <string>

#include <nlohmann/json.hpp>

namespace lockstep {

/// Bytes that are not UTF-8 become U+FFFD, where a plain dump() would throw.
template <typename Json>
std::string dump_json(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

inline std::string json_string(const std::string& text) { return dump_json(nlohmann::json(text)); }

/// One line, with its line feed.
inline std::string json_line(const nlohmann::json& value) { return dump_json(value) + "\n"; }

}  // namespace lockstep
