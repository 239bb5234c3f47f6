// What our kernels need of CUDA's libraries. The tests' simulated device has its own.
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/Exceptions.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "worker/ops/cuda/kernels.hpp"

namespace lockstep::cuda {

cudaStream_t current_stream() { return c10::cuda::getCurrentCUDAStream(); }

void check_launch(const char* name) {
  try {
    C10_CUDA_KERNEL_LAUNCH_CHECK();
  } catch (c10::Error& error) {
    TORCH_RETHROW(error, "at the launch of Lockstep's kernel ", name);
  }
}

unsigned checked_grid(const char* name, std::int64_t blocks) {
  TORCH_CHECK(blocks <= std::numeric_limits<int>::max(), "the kernel ", name, " cannot take ", blocks,
              " blocks");
  return static_cast<unsigned>(blocks);
}

std::int64_t count_resident_blocks(const void* kernel, int threads) {
  int blocks = 0;
  C10_CUDA_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, 0));
  return std::int64_t{blocks} * at::cuda::getCurrentDeviceProperties()->multiProcessorCount;
}

// In column-major order, the total's transpose is the right factor's times the left one's.
void add_narrow_product(const at::Tensor& total, const at::Tensor& left, const at::Tensor& right) {
  const auto as_int = [](std::int64_t value) { return c10::checked_convert<int>(value, "cuBLAS's int"); };
  const auto operation = [](const BlasMatrix& it) { return it.by_column ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const cudaDataType type = left.scalar_type() == at::kHalf ? CUDA_R_16F : CUDA_R_16BF;
  const BlasMatrix first(right);
  const BlasMatrix second(left);
  const float one = 1;
  TORCH_CUDABLAS_CHECK(cublasGemmEx(
      at::cuda::getCurrentCUDABlasHandle(), operation(first), operation(second), as_int(total.size(1)),
      as_int(total.size(0)), as_int(left.size(1)), &one, right.const_data_ptr(), type, as_int(first.stride),
      left.const_data_ptr(), type, as_int(second.stride), &one, total.mutable_data_ptr(), CUDA_R_32F,
      as_int(std::max(total.stride(0), total.size(1))), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

}  // namespace lockstep::cuda
