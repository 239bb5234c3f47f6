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
  bool takes_rope_scaling = true;
  bool is_phi = false;  ///< which may turn a part of each head, and has other names for longrope
};

/// With its scaling applied. Refuses a kind that depends on the batch, by name. YaRN lengthens the
/// architecture's positions.
Rotary read_rotary(ModelDescription& description, Architecture& architecture, const RotaryKeys& keys);

}  // namespace lockstep
