#include "worker/models/families/llama.hpp"

namespace lockstep {
namespace {

constexpr Sizes qwen_sizes{151936, 4096, 22016, 32, 32, 32768};

void read_qwen_windows(ModelDescription& description, Architecture& a) {
  if (!description.flag("use_sliding_window", false)) return;
  const std::int64_t first_local = description.count("max_window_layers", 28);
  const std::int64_t window = read_window(description);
  const std::vector<bool> are_local =
      read_local_layers(description, a, [&](std::int64_t layer) { return layer >= first_local; });
  for (std::int64_t layer = 0; layer < a.layers; ++layer)
    a.blocks[layer].window = are_local[layer] ? window : -1;
}

}  // namespace

Architecture read_qwen2(ModelDescription& description) {
  Architecture a = read_like_llama(description, {"Qwen2", qwen_sizes, 32});
  a.biases.query_key_value = true;
  read_qwen_windows(description, a);
  return a;
}

Architecture read_qwen3(ModelDescription& description) {
  Architecture a = read_like_llama(description, {"Qwen3", qwen_sizes, 32, 128});
  read_attention_bias(description, a);
  read_qwen_windows(description, a);
  a.names.query_norm = "self_attn.q_norm";
  a.names.key_norm = "self_attn.k_norm";
  return a;
}

}  // namespace lockstep
