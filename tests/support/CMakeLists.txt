lockstep_library(test_support SOURCES scratch.cpp PUBLIC lockstep::common GTest::gmock)
set_source_files_properties(scratch.cpp PROPERTIES COMPILE_DEFINITIONS LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_library(slow_io MODULE slow_io.cpp)
target_link_libraries(slow_io PRIVATE lockstep_options ${CMAKE_DL_LIBS})

lockstep_library(test_job SOURCES job.cpp test_hosts.cpp PUBLIC lockstep::test_support
  PRIVATE Boost::headers nlohmann_json::nlohmann_json)
target_compile_definitions(lockstep_test_job PRIVATE LOCKSTEP_BINARY="$<TARGET_FILE:lockstep>"
  LOCKSTEP_SLOW_IO="$<TARGET_FILE:slow_io>" LOCKSTEP_MPIRUN="${LOCKSTEP_MPIRUN}")
add_dependencies(lockstep_test_job lockstep slow_io)

if(LOCKSTEP_WITH_ARROW)
  lockstep_library(test_columnar SOURCES columnar_files.cpp
    PUBLIC lockstep::common PRIVATE Arrow::arrow_shared Parquet::parquet_shared nlohmann_json::nlohmann_json)
endif()
