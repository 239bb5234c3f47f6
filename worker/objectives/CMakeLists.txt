lockstep_library(objectives
  SOURCES classification.cpp scores.cpp
  PUBLIC lockstep::data lockstep::models lockstep::telemetry)
