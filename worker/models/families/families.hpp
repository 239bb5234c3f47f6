#pragma once

#include "worker/models/description.hpp"

// Each family maps its config.json to options on the shared blocks. description.cpp lists them by model_type.
namespace lockstep {

Architecture read_bert(ModelDescription& description);
Architecture read_distilbert(ModelDescription& description);
Architecture read_roberta(ModelDescription& description);

}  // namespace lockstep
