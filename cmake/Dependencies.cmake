find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Boost 1.83 CONFIG REQUIRED COMPONENTS program_options)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
cmake_path(REPLACE_FILENAME MPIEXEC_EXECUTABLE mpirun OUTPUT_VARIABLE LOCKSTEP_MPIRUN)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(cpr CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(indicators CONFIG REQUIRED)
find_package(mimalloc CONFIG REQUIRED)
find_package(Torch 2.10 CONFIG REQUIRED)

# For libraries that many distributions ship without a CMake package.
function(lockstep_find_library target header library)
  find_path(${library}_INCLUDE_DIR ${header} REQUIRED)
  find_library(${library}_LIBRARY ${library} REQUIRED)
  add_library(${target} UNKNOWN IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION ${${library}_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${${library}_INCLUDE_DIR})
endfunction()

lockstep_find_library(deps::pcre2 pcre2.h pcre2-8)
lockstep_find_library(deps::utf8proc utf8proc.h utf8proc)
lockstep_find_library(deps::xxhash xxhash.h xxhash)
