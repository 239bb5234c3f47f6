#pragma once

namespace lockstep {

/// Such as "0.1.0".
const char* version();

}  // namespace lockstep
