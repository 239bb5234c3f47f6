#pragma once

#include <span>
#include <string>

#include "common/files.hpp"

namespace lockstep {

/// `lockstep init`: writes a config for `data`, whose columns decide the task unless `overrides` name one.
/// An InputError if the task cannot read the first rows, or if `output` exists.
void init_config(const std::string& data, std::span<const std::string> overrides, const fs::path& output);

}  // namespace lockstep
