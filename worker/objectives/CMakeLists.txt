lockstep_library(objectives
  SOURCES classification.cpp contrastive.cpp language_modelling.cpp objective.cpp retrieval.cpp reweighting.cpp scores.cpp
  PUBLIC lockstep::data lockstep::models
  PRIVATE nlohmann_json::nlohmann_json)
