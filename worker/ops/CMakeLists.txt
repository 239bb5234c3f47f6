set(kernels cpu/attention_kernel.cpp cpu/dropout_kernel.cpp cpu/logits_kernel.cpp cpu/rms_norm_kernel.cpp
            cpu/rotary_kernel.cpp)
lockstep_library(ops
  SOURCES attention.cpp attention_gpu.cpp attention_reference.cpp autograd.cpp dropout.cpp linear.cpp norms.cpp
          pooled_memory.cpp rotary.cpp upload.cpp vocabulary_loss.cpp ${kernels}
  PUBLIC torch
  PRIVATE mimalloc OpenMP::OpenMP_CXX)
set_source_files_properties(${kernels} PROPERTIES COMPILE_OPTIONS "-O3;-ffp-contract=fast;-fno-trapping-math")
