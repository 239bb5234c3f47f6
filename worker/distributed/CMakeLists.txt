lockstep_library(distributed
  SOURCES buckets.cpp gloo_group.cpp group.cpp meeting.cpp mpi_bootstrap.cpp shards.cpp
  PUBLIC lockstep::common lockstep::parameters
  PRIVATE lockstep::ops MPI::MPI_CXX)

find_path(LOCKSTEP_GLOO_HEADERS gloo/context.h PATHS ${TORCH_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(NOT LOCKSTEP_GLOO_HEADERS)
  set_source_files_properties(gloo_group.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_SOURCE_DIR}/gloo_declarations)
endif()
