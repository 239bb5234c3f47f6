lockstep_library(common
  SOURCES files.cpp log.cpp text.cpp
  PUBLIC spdlog::spdlog)
