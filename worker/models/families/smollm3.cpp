#include "worker/models/families/llama.hpp"

namespace lockstep {

Architecture read_smollm3(ModelDescription& description) {
  Architecture a = read_like_llama(description, {.family = "SmolLM3",
                                                 .sizes = {128256, 2048, 11008, 36, 16, 32768},
                                                 .key_value_heads = 4,
                                                 .pad_id = 128004,
                                                 .ties_decoder = true,
                                                 .rotary = {"rope_parameters", "rope_theta", 2e6}});
  read_attention_bias(description, a);
  read_mlp_bias(description, a);

  // Despite the key's name, a 1 stands for a layer that rotates.
  const std::vector<double> listed = description.number_list("no_rope_layers", a.layers);
  const std::int64_t period = description.size("no_rope_layer_interval", 4);
  const auto rotates = [&](std::int64_t layer) {
    return listed.empty() ? (layer + 1) % period != 0 : listed[layer] != 0;
  };
  const bool has_windows = description.flag("use_sliding_window", false);
  const std::int64_t window = read_window(description, std::nullopt);
  const std::vector<bool> are_local =
      read_local_layers(description, a, [&](std::int64_t layer) { return has_windows && !rotates(layer); });
  for (std::int64_t layer = 0; layer < a.layers; ++layer) {
    if (!rotates(layer)) a.blocks[layer].rotary.reset();
    if (are_local[layer]) a.blocks[layer].window = window;
  }
  return a;
}

}  // namespace lockstep
