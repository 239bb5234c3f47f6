#pragma once

#include "worker/commands/init/config_draft.hpp"
#include "worker/commands/init/data_survey.hpp"

namespace lockstep {

/// Suggests a model and how to train it, for this data and this host. It fetches the model's config and
/// tokenizer, and fills the token cache. It refuses what `train` would. If the model cannot be reached, it
/// warns, and leaves settings that suit most models.
void suggest_recipe(ConfigDraft& draft, const RecipeRules& rules, const DataSurvey& survey);

}  // namespace lockstep
