find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED)
find_package(Boost 1.83 CONFIG REQUIRED COMPONENTS program_options)
find_package(spdlog CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Iconv REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(indicators CONFIG REQUIRED)
find_package(mimalloc CONFIG REQUIRED)
# Without a list, LibTorch's package looks for a GPU to compile for. Our kernels have their own.
set(TORCH_CUDA_ARCH_LIST 8.0)
find_package(Torch 2.10 CONFIG REQUIRED)

if(LOCKSTEP_WITH_ARROW)
  find_package(Arrow CONFIG REQUIRED)
  find_package(Parquet CONFIG REQUIRED)
endif()
if(LOCKSTEP_WITH_HTTP)
  find_package(cpr CONFIG REQUIRED)
endif()
if(LOCKSTEP_WITH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI REQUIRED COMPONENTS CXX)
  # The mpirun that matches the library. A relative path starts at the launcher's folder.
  if(NOT LOCKSTEP_MPIRUN)
    cmake_path(REPLACE_FILENAME MPIEXEC_EXECUTABLE mpirun OUTPUT_VARIABLE LOCKSTEP_MPIRUN)
  endif()
endif()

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
lockstep_find_library(deps::zstd zstd.h zstd)

# The build is for GPUs if its LibTorch is.
if(TARGET torch_cuda)
  set(LOCKSTEP_WITH_CUDA ON)
  find_package(CUDAToolkit REQUIRED)
  # A PyTorch wheel has its NCCL beside it, and under the library's full name only.
  set(wheel_nccl ${TORCH_INSTALL_PREFIX}/../nvidia/nccl)
  find_path(nccl_INCLUDE_DIR nccl.h PATHS ${wheel_nccl}/include NO_DEFAULT_PATH)
  find_library(nccl_LIBRARY libnccl.so.2 PATHS ${wheel_nccl}/lib NO_DEFAULT_PATH)
  lockstep_find_library(deps::nccl nccl.h nccl)
else()
  set(LOCKSTEP_WITH_CUDA OFF)
endif()
