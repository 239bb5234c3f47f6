#include "common/errors.hpp"
#include "worker/tasks/task.hpp"

namespace lockstep {

// Each is defined in the task.cpp of its folder.
const Task& causal_lm_task();
const Task& classification_task();
const Task& contrastive_task();
const Task& dpo_task();
const Task& mlm_task();
const Task& reweight_task();
const Task& token_classification_task();

const Task& task_of(TaskKind kind) {
  switch (kind) {
    case TaskKind::classification:
      return classification_task();
    case TaskKind::mlm:
      return mlm_task();
    case TaskKind::contrastive:
      return contrastive_task();
    case TaskKind::causal_lm:
      return causal_lm_task();
    case TaskKind::reweight:
      return reweight_task();
    case TaskKind::token_classification:
      return token_classification_task();
    case TaskKind::dpo:
      return dpo_task();
  }
  throw Failure("the registry has no task '{}'", kind);
}

std::vector<TaskKind> all_tasks() {
  std::vector<TaskKind> kinds;
  for (const std::string_view name : choice_names(TaskKind{})) kinds.push_back(*parse_choice<TaskKind>(name));
  return kinds;
}

}  // namespace lockstep
