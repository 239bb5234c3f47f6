lockstep_library(cpu_kernels
  SOURCES cpu/activation_kernel.cpp cpu/attention_kernel.cpp cpu/cached_attention_kernel.cpp
          cpu/few_rows_kernel.cpp cpu/logits_kernel.cpp cpu/nf4_kernel.cpp
          cpu/product_kernel.cpp cpu/residual_kernel.cpp cpu/rotary_kernel.cpp cpu/update_kernel.cpp cpu/vectorised.cpp
  PRIVATE torch Boost::headers OpenMP::OpenMP_CXX)
target_compile_options(lockstep_cpu_kernels PRIVATE -O3 -ffp-contract=fast -fno-trapping-math -fno-math-errno)
set_property(SOURCE cpu/update_kernel.cpp PROPERTY COMPILE_OPTIONS -ffp-contract=off)

lockstep_library(ops
  SOURCES attention.cpp autograd.cpp compact_matrix.cpp dropout.cpp kernel_check.cpp linear.cpp master.cpp
          pooled_memory.cpp quantization.cpp rotary.cpp upload.cpp vocabulary_loss.cpp weight.cpp cpu/kernels.cpp
          fused/kernels.cpp fused/residual_norm.cpp reference/attention.cpp reference/kernels.cpp
          reference/cached_attention.cpp reference/quantization.cpp
  PUBLIC lockstep::cpu_kernels torch
  PRIVATE Boost::headers mimalloc OpenMP::OpenMP_CXX)

add_subdirectory(cuda)
