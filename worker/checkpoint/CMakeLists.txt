# Without LibTorch, for the fuzzer.
lockstep_library(safetensors_header
  SOURCES safetensors_header.cpp
  PUBLIC lockstep::common
  PRIVATE nlohmann_json::nlohmann_json)

lockstep_library(checkpoint
  SOURCES card_file.cpp checkpoint_writer.cpp folder_setup.cpp migration.cpp peft_config.cpp pretrained.cpp
          resume_point.cpp run_state.cpp safetensors.cpp snapshot.cpp staged_folder.cpp stored_nf4.cpp stored_weights.cpp
  PUBLIC lockstep::common lockstep::hub lockstep::parameters lockstep::safetensors_header
  PRIVATE Boost::headers nlohmann_json::nlohmann_json)
