#pragma once

#include "common/config/keys.hpp"
#include "common/config/loader_keys.hpp"

// The keys of tasks.hpp.
namespace lockstep {

/// Whether the task takes the keys of labels, such as `model.labels`, and those of prompts, `causal_lm`.
bool takes_labels(TaskKind task);
bool takes_prompts(TaskKind task);

void declare_model_changes(Keys& keys, Config& config);
void declare_tasks(Keys& keys, Config& config);
/// Only `lockstep predict` has these.
void declare_prediction(Keys& keys, Config& config);

/// For `lockstep predict`: takes the templates from a run's `saved` keys, unless `config` sets one.
void adopt_prompt_keys(CausalLmConfig& config, const ResultKeys& saved);

void check_task(const Config& config, ConfigUse use, const Require& require);

}  // namespace lockstep
