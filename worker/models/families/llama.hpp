#pragma once

#include <functional>

#include "worker/models/families/families.hpp"
#include "worker/models/families/rotary_frequencies.hpp"

// What the decoders that descend from Llama share.
namespace lockstep {

/// A family's defaults for the keys that it has in common with Llama.
struct LlamaDefaults {
  const char* family;
  Sizes sizes;
  std::optional<std::int64_t> key_value_heads{};  ///< if not as many as the heads
  std::optional<std::int64_t> head_size{};        ///< if not the heads' share of the hidden size
  std::optional<std::int64_t> pad_id{};
  bool ties_decoder = false;
  double norm_eps = 1e-6;
  RotaryKeys rotary{"rope_parameters", "rope_theta", 10000};
};

/// With no biases.
Architecture read_like_llama(ModelDescription& description, const LlamaDefaults& defaults);

void read_attention_bias(ModelDescription& description, Architecture& architecture);
void read_mlp_bias(ModelDescription& description, Architecture& architecture);

/// The key `sliding_window`, as a BlockOptions::window.
std::int64_t read_window(ModelDescription& description, std::optional<std::int64_t> fallback = 4096);

/// For each layer, whether `layer_types` gives it the window, or without that key `by_default`.
std::vector<bool> read_local_layers(ModelDescription& description, const Architecture& architecture,
                                    const std::function<bool(std::int64_t layer)>& by_default);

}  // namespace lockstep
