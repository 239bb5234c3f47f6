lockstep_library(common
  SOURCES
    config/describe.cpp config/keys.cpp config/load.cpp config/settings.cpp config/values.cpp
    checksum.cpp cores.cpp files.cpp listener.cpp log.cpp rank_environment.cpp run_folder.cpp
    text.cpp time.cpp version.cpp
  PUBLIC spdlog::spdlog
  PRIVATE yaml-cpp::yaml-cpp Boost::headers deps::xxhash)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")
