lockstep_library(test_support SOURCES scratch.cpp PUBLIC lockstep::common GTest::gmock)
set_source_files_properties(scratch.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
