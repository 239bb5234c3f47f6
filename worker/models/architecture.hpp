#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace lockstep {

enum class Activation { gelu, gelu_tanh, relu, silu, tanh };

/// What `transformers` calls each module of a family. `.weight` and `.bias` follow.
struct WeightNames {
  std::string prefix;  ///< of the body's names, such as "bert."; a file of the body alone leaves it out
  // After the prefix:
  std::string words, positions, segments, embedding_norm;
  std::string layers;  ///< before a layer's number
  // After a layer's number:
  std::array<std::string, 3> query_key_value;
  std::string attention_output, attention_norm, mlp_in, mlp_out, mlp_norm;
  // Whole names:
  std::string head_dense, head_output;
};

/// The options on the shared blocks that make up one model.
struct Architecture {
  std::string classifier_class;  ///< the `transformers` class that loads it as a classifier
  std::int64_t vocab_size = 0;
  std::int64_t hidden_size = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t positions = 0;  ///< rows of the position table
  std::int64_t segments = 0;   ///< rows of the token type table; 0 for none
  std::optional<std::int64_t> pad_id;
  bool positions_follow_pad = false;  ///< positions start at pad_id + 1, and a pad token has position pad_id
  bool sinusoid_positions = false;    ///< how a fresh position table starts
  Activation activation = Activation::gelu;
  Activation head_activation = Activation::tanh;
  double norm_eps = 0;
  double init_deviation = 0;

  double embedding_dropout = 0;
  double attention_dropout = 0;         ///< on the attention weights
  double attention_output_dropout = 0;  ///< before the first residual sum
  double mlp_dropout = 0;               ///< before the second
  double head_input_dropout = 0;        ///< before the head's dense layer
  double head_dropout = 0;              ///< before its output layer

  WeightNames names;

  /// The most tokens that one sample may have.
  std::int64_t max_length() const { return positions - (positions_follow_pad ? *pad_id + 1 : 0); }
};

}  // namespace lockstep
