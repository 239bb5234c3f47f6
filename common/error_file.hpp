#pragma once

#include <optional>
#include <string>

#include "common/files.hpp"

// torchrun's error.json, which PyTorch's @record writes to the path in TORCHELASTIC_ERROR_FILE.
namespace lockstep {

inline constexpr const char* error_file_variable = "TORCHELASTIC_ERROR_FILE";

void write_error_file(const fs::path& path, const std::string& message);

/// The message, and under it the Python call stack if there is one. Nothing for a missing or broken file.
std::optional<std::string> read_error_file(const fs::path& path);

}  // namespace lockstep
