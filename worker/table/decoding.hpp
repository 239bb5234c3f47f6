#pragma once

#include <string>
#include <string_view>

#include "common/files.hpp"

namespace lockstep::table {

/// The bytes of a UTF-8, UTF-16 or Windows-1252 file as valid UTF-8, with "\n" at line ends and without
/// byte-order marks. `path` is for messages.
std::string decode(std::string bytes, const fs::path& path);

/// Without the white space around it, be it ASCII, a no-break space or another invisible one.
std::string_view trim_blanks(std::string_view text);

}  // namespace lockstep::table
