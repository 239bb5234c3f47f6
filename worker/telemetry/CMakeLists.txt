lockstep_library(telemetry
  SOURCES console.cpp metrics_file.cpp spike_detector.cpp
  PUBLIC lockstep::common
  PRIVATE nlohmann_json::nlohmann_json)
