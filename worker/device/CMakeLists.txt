lockstep_library(device SOURCES device.cpp PUBLIC lockstep::common lockstep::ops)
if(LOCKSTEP_WITH_CUDA)
  target_sources(lockstep_device PRIVATE cuda.cpp)
  target_link_libraries(lockstep_device PRIVATE lockstep::cuda_ops CUDA::nvtx3 deps::nccl)
else()
  target_sources(lockstep_device PRIVATE no_cuda.cpp)
  # An object file of its own, which the tests' simulated device replaces when it is linked.
  set_property(SOURCE no_cuda.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
endif()
