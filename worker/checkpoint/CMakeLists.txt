lockstep_library(checkpoint
  SOURCES checkpoint_writer.cpp pretrained.cpp run_state.cpp safetensors.cpp snapshot.cpp staged_folder.cpp
  PUBLIC lockstep::common lockstep::hub lockstep::parameters
  PRIVATE nlohmann_json::nlohmann_json)
