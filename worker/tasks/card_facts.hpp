#pragma once

#include "worker/tasks/task.hpp"

// What the model card says of a built-in task's model and rows.
namespace lockstep {

/// The parts of the card that do not depend on how the run goes. `is_on_hub` is about the base model.
ModelCard card_of(const TaskContext& context, bool is_on_hub);

}  // namespace lockstep
