#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/config/tasks.hpp"
#include "worker/ops/activation_kind.hpp"

namespace lockstep {

enum class NormPlacement {
  around,    ///< x += norm(attention(norm(x))), then the same with the MLP
  after,     ///< x = norm(x + attention(x)), then the same with the MLP
  before,    ///< x += attention(norm(x)), then the same with the MLP
  parallel,  ///< x += attention(norm(x)) + MLP(norm(x)), from one fused input layer
};

/// What a classifier reads of a sample's tokens.
enum class Pooling { first, mean, max, last };

/// The rotary positions of some blocks. They turn a head's first elements, two for each frequency.
struct Rotary {
  std::vector<float> frequencies;
  float factor = 1;  ///< multiplies what is turned
  /// Under longrope, these serve a run whose samples may have more than `short_length` tokens.
  std::vector<float> long_frequencies{};
  std::int64_t short_length = 0;
};

/// What may differ from block to block.
struct BlockOptions {
  NormPlacement norms = NormPlacement::after;
  bool skips_first_norm = false;
  bool gated = false;                   ///< the MLP multiplies its activation by a second projection
  std::int64_t window = -1;             ///< the furthest that a token sees; -1 for no limit
  std::optional<std::size_t> rotary{};  ///< which of Architecture::rotaries
  double query_scale = 1;               ///< beside 1 / sqrt(head size)
};

/// What `transformers` calls each module of a family. `.weight` and `.bias` follow. The model lacks an
/// embedding table or an outer norm whose name is empty.
struct WeightNames {
  std::string prefix{};  ///< of the body's names, such as "bert."; a file of the body alone leaves it out
  // After the prefix:
  std::string words{}, positions{}, token_types{}, embedding_norm{}, final_norm{};
  std::string relative_positions{};  ///< a table of each head's bias, by the distance of a key
  std::string layers{};              ///< before a layer's number
  // After a layer's number:
  std::vector<std::string> query_key_value{};  ///< three modules, or a fused one
  std::string attention_output{}, attention_norm{};
  std::vector<std::string> mlp_in{};  ///< if gated, the activated half and the other, or one for both
  std::string mlp_out{}, mlp_norm{};
  std::string parallel_in{}, parallel_norm{};
  std::string attention_output_norm{}, mlp_output_norm{};  ///< for NormPlacement::around
  std::string query_norm{}, key_norm{};                    ///< of each head, before it is turned
  // Whole names:
  std::string classifier = "classifier";
  std::string token_classifier = "classifier";
  std::string decoder{};            ///< the layer that scores the vocabulary
  std::string tied_decoder_bias{};  ///< the module that holds a tied decoder's bias, if it is another
  std::string pooler = "contrastive.pooler", next_segment = "contrastive.next_segment";
};

struct Biases {
  bool query_key_value = true;
  bool attention_output = true;
  bool mlp_in = true;
  bool mlp_multiplier = true;  ///< if a gated MLP's second projection is a module of its own
  bool mlp_out = true;
  bool norm = true;
  bool decoder = true;
  bool classifier = true;
};

/// Between the body and an output layer: dropout, a dense layer, an activation, a norm, dropout.
struct HeadOptions {
  std::string dense{};  ///< its name; if empty, only the last dropout is left
  std::string norm{};   ///< its name; empty for none
  Activation activation = Activation::tanh;
  bool bias = true;
  double input_dropout = 0;
  double dropout = 0;
};

/// The standard deviations of fresh weights.
struct InitStd {
  double usual = 0;
  std::optional<double> residual{};  ///< of the layers that write to the residual stream
  std::optional<double> head{};
  std::optional<double> classifier{};
  double cutoff = 0;  ///< in deviations; 0 for none
};

/// What config.json says of an embedding model that Lockstep has trained.
struct EmbedderOptions {
  bool projection = false;
  bool pretraining_heads = false;  ///< for masked tokens and the next segment
  bool pools_at_separator = true;  ///< with StarEncoder's head; otherwise as modules.json says
  /// Set for a run of 0.1, which took only two texts from a row, and had StarEncoder's loss for pairs too.
  bool has_plain_pairs = false;
};

/// The options on the shared blocks that make up one model.
struct Architecture {
  std::string family;         ///< how its `transformers` classes begin, such as "Bert"
  std::string class_infix{};  ///< after that, in those without a language model's head
  std::string language_model_suffix = "ForMaskedLM";
  bool is_decoder = false;
  std::int64_t vocab_size = 0;
  std::int64_t hidden_size = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t layers = 0;
  std::int64_t heads = 0;
  std::int64_t key_value_heads = 0;
  std::int64_t head_size = 0;
  std::int64_t positions = 0;          ///< rows of the position table, or the length that it was made for
  std::int64_t token_types = 0;        ///< rows of the token type table
  std::optional<std::int64_t> pad_id;  ///< the row of the word table that lookups do not train
  bool positions_follow_pad = false;   ///< positions start at pad_id + 1, and a pad token has position pad_id
  bool sinusoid_positions = false;     ///< how a fresh position table starts
  bool takes_any_length = false;       ///< max_length() is then only the default
  bool alibi = false;
  std::vector<Rotary> rotaries;
  std::int64_t longest_sample = 0;  ///< that this run may have
  double embedding_scale = 1;
  std::vector<BlockOptions> blocks;  ///< one for each layer
  Activation activation = Activation::gelu;
  bool rms_norm = false;
  bool norms_add_one = false;  ///< to their weights
  double norm_eps = 0;
  Biases biases;
  bool transposed_weights = false;  ///< the blocks' are stored [in, out]
  bool ties_decoder = true;         ///< to the word table
  InitStd init_std;

  double embedding_dropout = 0;
  double attention_dropout = 0;         ///< on the attention weights
  double attention_output_dropout = 0;  ///< before the first residual sum
  double mlp_dropout = 0;               ///< before the second
  bool drops_inside_mlp = false;        ///< mlp_dropout comes before the MLP's output layer instead

  Pooling pooling = Pooling::first;
  std::optional<std::int64_t> trailing_pad_id{};  ///< Pooling::last passes over this token
  HeadOptions classifier_head;
  HeadOptions token_head;  ///< before a classifier of each token
  HeadOptions language_head;
  WeightNames names;

  LoraConfig lora{};
  /// The ids whose rows LoRA trains too. Unset for a run of 0.1, which drew a grown table's rows and froze
  /// them.
  std::optional<std::vector<std::int64_t>> trained_tokens = std::vector<std::int64_t>{};
  bool has_new_mlps = false;  ///< an algorithm has just replaced them, so the stored model lacks them

  /// The most tokens that one sample may have.
  std::int64_t max_length() const { return positions - (positions_follow_pad ? *pad_id + 1 : 0); }

  // The classes that config.json names for it.
  std::string classifier_class() const { return family + class_infix + "ForSequenceClassification"; }
  std::string language_model_class() const { return family + language_model_suffix; }
  std::string embedder_class(const EmbedderOptions& options) const;

  /// Those of one of `rotaries`, in this run.
  const std::vector<float>& frequencies_of(const Rotary& rotary) const {
    return longest_sample > rotary.short_length && !rotary.long_frequencies.empty() ? rotary.long_frequencies
                                                                                    : rotary.frequencies;
  }

  /// The sample length at which attention costs as much as the blocks' linear layers.
  std::int64_t attention_parity() const;
  /// Of the blocks' linear layers, forward and backward.
  double flops_per_token() const;
  /// About how many numbers the blocks keep for backward, with or without gradient checkpointing.
  std::int64_t activation_floats_per_token(bool recomputes) const;
};

}  // namespace lockstep
