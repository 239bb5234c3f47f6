lockstep_library(telemetry SOURCES console.cpp metrics_file.cpp PUBLIC lockstep::common)
