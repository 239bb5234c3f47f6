# The tests' simulated device builds the same sources, with its emulator in place of nvcc and runtime.cpp.
set(kernels activation_kernel.cu attention_kernels.cu embedding_kernel.cu logits_kernel.cu nf4_kernel.cu
    residual_kernel.cu rotary_kernel.cu row_sum_kernels.cu update_kernel.cu)
set(calls attention.cpp kernels.cpp padded_attention.cpp)
foreach(list kernels calls)
  list(TRANSFORM ${list} PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set_property(GLOBAL PROPERTY lockstep_cuda_${list} ${${list}})
endforeach()
if(NOT LOCKSTEP_WITH_CUDA)
  return()
endif()

set(LOCKSTEP_CUDA_ARCHITECTURES all-major CACHE STRING "The GPUs to compile kernels for, as CUDA_ARCHITECTURES")
set(CMAKE_CUDA_FLAGS "") # LibTorch's package has put its own architectures there
lockstep_library(cuda_kernels SOURCES ${kernels})
set_target_properties(lockstep_cuda_kernels PROPERTIES
  CUDA_ARCHITECTURES "${LOCKSTEP_CUDA_ARCHITECTURES}" CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY None)
target_compile_options(lockstep_cuda_kernels PRIVATE --expt-relaxed-constexpr -Xptxas=-warn-spills,-warn-lmem-usage)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.8)
  target_compile_options(lockstep_cuda_kernels PRIVATE --compress-mode=size -Xfatbin=-compress-all)
endif()
set_property(SOURCE update_kernel.cu PROPERTY COMPILE_OPTIONS --fmad=false)

lockstep_library(cuda_ops SOURCES ${calls} runtime.cpp
  PUBLIC lockstep::ops PRIVATE lockstep::cuda_kernels CUDA::cublas CUDA::cudart)
# Each needs the other: the kernels call the runtime.
target_link_libraries(lockstep_cuda_kernels INTERFACE lockstep::cuda_ops)
