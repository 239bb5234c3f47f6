#include <gmock/gmock.h>

#include "common/errors.hpp"
#include "worker/engine/process_setup.hpp"

namespace lockstep {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Devices, GetTheKernelsThatTheyHave) {
  Config config;
  config.fused_kernels = true;
  config.precision = Precision::amp_fp16;
  EXPECT_EQ(choose_execution(config, cpu_kernels(), 0).kernels, &cpu_kernels());
  config.fused_kernels = false;
  EXPECT_EQ(choose_execution(config, cpu_kernels(), 90).kernels, &reference_kernels());
  config.precision = Precision::tf32;
  EXPECT_EQ(choose_execution(config, cpu_kernels(), 90).product_type, at::kFloat);
  config.precision = Precision::amp_bf16;
  EXPECT_THAT([&] { choose_execution(config, cpu_kernels(), 70); },
              ThrowsMessage<InputError>(HasSubstr("has 7.0; use amp_fp16")));
}

TEST(Devices, KeepOneToTwoGibibytesFromTensors) {
  constexpr std::int64_t gibibyte = 1 << 30;
  EXPECT_EQ(usable_bytes(16 * gibibyte), 15 * gibibyte);
  EXPECT_EQ(usable_bytes(140 * gibibyte), 138 * gibibyte);
  EXPECT_EQ(usable_bytes(gibibyte), gibibyte / 4 * 3);  // what another program has left
}

TEST(Devices, TellALackOfMemoryFromABrokenContext) {
  const c10::SourceLocation here{"", "", 0};
  EXPECT_TRUE(is_out_of_memory(c10::OutOfMemoryError(here, "CUDA out of memory")));
  EXPECT_TRUE(is_out_of_memory(c10::AcceleratorError(here, 2, "CUDA error: out of memory")));
  EXPECT_TRUE(is_out_of_memory(
      c10::Error(here, "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate`")));
  EXPECT_FALSE(is_out_of_memory(c10::AcceleratorError(here, 700, "CUDA error: an illegal memory access")));
  EXPECT_FALSE(is_out_of_memory(c10::Error(here, "sizes do not match")));
}

TEST(Devices, AreNotSharedUnderNccl) {
  std::vector<std::string> gpus{"GPU 1 of a", "GPU 2 of a", "GPU 1 of b"};
  EXPECT_NO_THROW(require_own_gpus(gpus));
  gpus.push_back(gpus[1]);
  EXPECT_THAT(
      [&] { require_own_gpus(gpus); },
      ThrowsMessage<InputError>(HasSubstr("more workers than GPUs: ranks 1 and 3 both have GPU 2 of a")));
}

}  // namespace
}  // namespace lockstep
