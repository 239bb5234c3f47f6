cmake_minimum_required(VERSION 3.25)
project(lockstep VERSION 0.2.0 LANGUAGES CXX)

option(LOCKSTEP_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})

option(LOCKSTEP_WITH_ARROW "Read Parquet and Arrow data" ON)
option(LOCKSTEP_WITH_HTTP "Download from the Hugging Face Hub, and send runs to Weights & Biases" ON)
option(LOCKSTEP_WITH_MPI "Start and meet ranks through Open MPI" ON)
option(LOCKSTEP_UNITY_BUILD "Compile each target's files as one, which parses their headers only once" ON)

set(CMAKE_UNITY_BUILD ${LOCKSTEP_UNITY_BUILD})
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Line numbers, for backtraces and for gdb under `lockstep train --debug`.
add_compile_options($<$<AND:$<COMPILE_LANGUAGE:CXX>,$<CONFIG:Release>>:-g1>)

include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

add_subdirectory(common)
add_subdirectory(launcher)
add_subdirectory(worker)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()

if(LOCKSTEP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
