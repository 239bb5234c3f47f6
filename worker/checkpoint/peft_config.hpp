#pragma once

#include "common/files.hpp"

namespace lockstep {

/// What merging needs of a PEFT adapter_config.json.
struct PeftConfig {
  std::string base;
  std::string revision;
  std::int64_t rank = 0;
  double scale = 0;
};

/// Refuses, by name, the options that are more than plain or rank-stabilised LoRA.
PeftConfig read_peft_config(const fs::path& file);

}  // namespace lockstep
