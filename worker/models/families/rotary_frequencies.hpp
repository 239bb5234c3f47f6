#pragma once

#include "worker/models/description.hpp"

namespace lockstep {

/// base ^ (-2j / head size) for each pair j of a head, rounded as `transformers` rounds it.
std::vector<float> rotary_frequencies(const ModelDescription& description, std::int64_t head_size,
                                      double base);

/// Where a config.json has its rotary settings, and what it means without them.
struct RotaryKeys {
  std::string parameters;  ///< the object that newer files have
  std::string base;        ///< the key that older ones have, beside `rope_scaling`
  double default_base = 0;
};

/// With `linear` and `llama3` scaling applied. Refuses any other by name.
std::vector<float> read_rotary_frequencies(ModelDescription& description, const Architecture& architecture,
                                           const RotaryKeys& keys);

}  // namespace lockstep
