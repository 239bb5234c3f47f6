#pragma once

#include "common/config/config.hpp"

namespace lockstep {

/// As to_yaml(), without the keys that have their defaults, unless `shown` names them or their section.
/// `comments` are by key, and go at the ends of their lines.
std::string to_short_yaml(const Config& config, std::span<const std::string> shown,
                          const std::map<std::string, std::string>& comments = {});

}  // namespace lockstep
