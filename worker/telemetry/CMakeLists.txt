lockstep_library(telemetry
  SOURCES advice.cpp console.cpp learning_curve.cpp metrics_file.cpp spike_detector.cpp
  PUBLIC lockstep::common
  PRIVATE nlohmann_json::nlohmann_json)
