lockstep_library(test_support SOURCES scratch.cpp PUBLIC lockstep::common GTest::gmock)
set_source_files_properties(scratch.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

lockstep_library(test_job SOURCES job.cpp PUBLIC lockstep::test_support PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(lockstep_test_job PRIVATE LOCKSTEP_BINARY="$<TARGET_FILE:lockstep>")
add_dependencies(lockstep_test_job lockstep lockstep-worker)
