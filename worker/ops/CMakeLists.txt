set(kernels cpu/activation_kernel.cpp cpu/attention_kernel.cpp cpu/logits_kernel.cpp cpu/residual_kernel.cpp
            cpu/rotary_kernel.cpp cpu/update_kernel.cpp)
lockstep_library(ops
  SOURCES activation.cpp attention.cpp attention_gpu.cpp attention_reference.cpp autograd.cpp cpu/vectorised.cpp
          dropout.cpp linear.cpp norms.cpp pooled_memory.cpp residual.cpp rotary.cpp upload.cpp vocabulary_loss.cpp
          ${kernels}
  PUBLIC torch
  PRIVATE Boost::headers mimalloc OpenMP::OpenMP_CXX)
set_source_files_properties(${kernels} PROPERTIES
  COMPILE_OPTIONS "-O3;-ffp-contract=fast;-fno-trapping-math;-fno-math-errno")
set_property(SOURCE cpu/update_kernel.cpp APPEND PROPERTY COMPILE_OPTIONS -ffp-contract=off)
