#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/config/choices.hpp"

// The settings of single tasks, and of the changes to a model. task_keys.cpp gives their meaning.
namespace lockstep {

/// The key `task`. worker/tasks/registry.cpp has the Task of each.
enum class TaskKind { classification, mlm, contrastive, causal_lm, reweight, token_classification, dpo };
constexpr auto choice_names(TaskKind /*any*/) {
  return name_list("classification", "mlm", "contrastive", "causal_lm", "reweight", "token_classification",
                   "dpo");
}

struct LoraConfig {
  bool enabled{};
  std::int64_t rank{};
  double alpha{};
  double dropout{};
  std::vector<std::string> target_modules;  ///< empty for every linear layer of the blocks
  std::vector<std::string> modules_to_save{};

  /// PEFT's word for those and the head's too.
  bool targets_all_linear() const { return target_modules == std::vector<std::string>{"all-linear"}; }
};

struct LisaConfig {
  bool enabled{};
  std::int64_t layers{};
  std::int64_t interval{};
};

struct AlibiConfig {
  bool enabled{};
  std::optional<std::int64_t> max_sequence_length;
  double train_sequence_length_scaling{};
};

struct GatedLinearUnitsConfig {
  bool enabled{};
  bool gated_layer_bias{};
  bool non_gated_layer_bias{};
};

struct MlmConfig {
  double probability{};
  double eval_probability{};
  LongDocuments long_documents{};
};

struct ContrastiveConfig {
  PoolingChoice pooling{};
  std::string scale;  ///< `auto`, `learned` or a number
  AutoFlag both_directions{};
  std::optional<std::int64_t> max_negatives;
  std::string query_prompt;
  std::string document_prompt;
  std::string prompt_name;  ///< the key of `lockstep predict`
  double alpha{};
  double view_probability{};
  bool projection{};
  Negatives negatives{};
};

struct CausalLmConfig {
  std::string prompt_template;  ///< the key `template`; empty for Alpaca's
  ChatTemplateName chat_template{};
  std::map<std::string, std::string> chat_roles;  ///< a template of the user's own; each value is JSON text
  bool response_loss_only{};
  LongDocuments long_documents{};
};

struct ReweightConfig {
  double alpha{};
  double tau{};
  std::int64_t outer_iterations{};
  double lr_weights{};
  std::optional<double> lr_u{};
};

struct TokenClassificationConfig {
  bool label_all_tokens{};
};

struct DpoConfig {
  double beta{};
  DpoLoss loss_type{};
};

/// What is unset is as in the model's generation_config.json, if a draw is asked for.
struct GenerationConfig {
  std::int64_t max_new_tokens{};
  bool do_sample{};
  std::optional<double> temperature{};
  std::optional<std::int64_t> top_k{};
  std::optional<double> top_p{};
  std::optional<double> min_p{};
  std::optional<double> repetition_penalty{};
};

}  // namespace lockstep
