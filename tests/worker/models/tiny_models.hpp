#pragma once

#include <string>

#include "worker/models/description.hpp"

namespace lockstep::test {

/// The config.json of a small model, with `more` members.
inline std::string tiny_config(const std::string& type, const std::string& more = "") {
  return R"({"model_type": ")" + type + R"(", "vocab_size": 260, "hidden_size": 16, "intermediate_size": 12,
            "num_hidden_layers": 3, "num_attention_heads": 4, "max_position_embeddings": 32, "pad_token_id": 0)" +
         (more.empty() ? "" : ", ") + more + "}";
}

inline Architecture tiny(const std::string& type, const std::string& more = "") {
  return ModelDescription(tiny_config(type, more), {}, "config.json").architecture();
}

}  // namespace lockstep::test
