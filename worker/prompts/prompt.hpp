#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockstep {

struct Prompt {
  std::vector<std::int32_t> ids;
  std::string lead_in{};  ///< what the model learns to write before the response itself, such as a space
};

}  // namespace lockstep
