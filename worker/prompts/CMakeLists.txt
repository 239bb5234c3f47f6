lockstep_library(prompts
  SOURCES row_format.cpp
  PUBLIC lockstep::common lockstep::table lockstep::tokenizer
  PRIVATE nlohmann_json::nlohmann_json)
