lockstep_library(distributed
  SOURCES gloo_group.cpp group.cpp nccl_group.cpp rendezvous.cpp sharding.cpp
  PUBLIC lockstep::link torch
  PRIVATE lockstep::device $<BUILD_INTERFACE:lockstep_gloo_headers>)

if(LOCKSTEP_WITH_MPI)
  target_sources(lockstep_distributed PRIVATE mpi_bootstrap.cpp)
  target_link_libraries(lockstep_distributed PRIVATE MPI::MPI_CXX)
else()
  target_sources(lockstep_distributed PRIVATE no_mpi.cpp)
endif()

add_library(lockstep_gloo_headers INTERFACE)
find_path(LOCKSTEP_GLOO_HEADERS gloo/context.h PATHS ${TORCH_INCLUDE_DIRS} NO_DEFAULT_PATH)
if(NOT LOCKSTEP_GLOO_HEADERS)
  target_include_directories(lockstep_gloo_headers INTERFACE gloo_declarations)
endif()
