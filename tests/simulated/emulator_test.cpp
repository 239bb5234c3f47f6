#include <ATen/ops/arange.h>
#include <gmock/gmock.h>

#include "tests/simulated/counts.hpp"
#include "tests/simulated/emulator.hpp"
#include "tests/simulated/memory.hpp"
#include "worker/ops/cuda/reductions.cuh"
#include "worker/ops/fused/tensors.hpp"

// The kernels' tests prove something only as long as the emulator notices these faults.
namespace lockstep::cuda {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Emulator : public ::testing::Test {
 protected:
  /// One block of three warps, with a number for each thread.
  void run(const std::function<void(std::int64_t thread)>& kernel) const {
    simulated::emulate("planted", 1, 96, [&] { kernel(threadIdx.x); });
  }
  void expect_refusal(const std::function<void(std::int64_t)>& kernel, const std::string& message) const {
    EXPECT_THAT([&] { run(kernel); }, ThrowsMessage<c10::Error>(HasSubstr("the kernel planted " + message)));
  }

  /// Whether each thread gets another warp's number twice through shared memory, with or without each
  /// barrier.
  bool swaps_twice(bool waits_for_writes, bool waits_for_reads) const {
    std::array<float, 96> shared{};
    run([&](std::int64_t thread) {
      float value = read(numbers, thread);
      for (int round = 0; round < 2; ++round) {
        shared.at(thread) = value;
        if (waits_for_writes) __syncthreads();
        value = shared.at(95 - thread);
        if (waits_for_reads) __syncthreads();
      }
      write(numbers, thread, value);
    });
    const bool is_right = tensor.cpu().equal(at::arange(96, at::kFloat));
    tensor.copy_(at::arange(96, at::kFloat));
    return is_right;
  }

  const std::unique_ptr<Gpu> gpu = open_gpu(0);
  const at::Tensor tensor = at::arange(96, at::kFloat).to(simulated::own_device());
  const Span<float> numbers = fused::span_of(tensor);
};

TEST_F(Emulator, ReducesOverABlockAndCountsEachArrayOnce) {
  simulated::take_op_counts();
  run([&](std::int64_t thread) {
    write(numbers, thread, over_block(read(numbers, thread) + read(numbers, 1), Sum()));
  });
  EXPECT_EQ(simulated::take_op_counts().at("lockstep::planted").bytes, 2 * 96 * 4);
  EXPECT_TRUE(tensor.cpu().eq(95 * 96 / 2 + 96).all().item<bool>());
}

TEST_F(Emulator, GivesAWrongResultWithoutEitherBarrier) {
  EXPECT_TRUE(swaps_twice(true, true));
  EXPECT_FALSE(swaps_twice(false, true));
  EXPECT_FALSE(swaps_twice(true, false));
}

TEST_F(Emulator, RefusesAnOverrunAMisalignedAccessAndAnAddressOfTheHost) {
  expect_refusal([&](std::int64_t thread) { write(numbers, thread + 1, 0.0F); }, "writes 4 bytes at 384");
  expect_refusal([&](std::int64_t thread) { read(numbers, thread - 1); }, "reads 4 bytes at -4");
  expect_refusal([&](std::int64_t /*thread*/) { Lane<true>(0, 8).load(numbers, 2); },
                 "has a misaligned access");
  float on_host = 0;
  expect_refusal([&](std::int64_t /*thread*/) { read(Span<float>{&on_host, 1}, 0); }, "follows an address");
}

TEST_F(Emulator, RefusesABarrierThatNotAllThreadsReach) {
  expect_refusal(
      [&](std::int64_t thread) {
        if (thread < 64) __syncthreads();
      },
      "has a barrier that not all threads reach");
}

}  // namespace
}  // namespace lockstep::cuda
