// What LibTorch and the worker see of the simulated device.
#include "worker/device/gpu.hpp"

#include <csignal>

#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "common/activity.hpp"
#include "tests/simulated/counts.hpp"
#include "tests/simulated/dispatch.hpp"
#include "tests/simulated/kernels.hpp"
#include "tests/simulated/memory.hpp"
#include "tests/simulated/nccl.hpp"
#include "tests/simulated/settings.hpp"
#include "tests/simulated/stream.hpp"
#include "worker/ops/cuda/kernels.hpp"

namespace lockstep::simulated {
namespace {

struct RecordedEvent {
  std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  std::int64_t synchronizations_before = synchronizations();
};

/// One device with one stream.
class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override {
    return static_cast<c10::DeviceIndex>(settings().devices);
  }
  c10::Device getDevice() const override { return own_device(); }
  c10::Device exchangeDevice(c10::Device /*device*/) const override { return own_device(); }
  void setDevice(c10::Device /*device*/) const override {}
  void uncheckedSetDevice(c10::Device /*device*/) const noexcept override {}
  c10::Stream getStream(c10::Device /*device*/) const override {
    return c10::Stream(c10::Stream::DEFAULT, own_device());
  }
  c10::Stream exchangeStream(c10::Stream stream) const override { return stream; }
  void synchronizeDevice(c10::DeviceIndex /*device*/) const override {
    synchronize("synchronizing");
    count_read_back();
  }

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex device,
              c10::EventFlag /*flag*/) const override {
    destroyEvent(*event, device);
    *event = new RecordedEvent;
  }
  void destroyEvent(void* event, c10::DeviceIndex /*device*/) const noexcept override {
    delete static_cast<RecordedEvent*>(event);
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* event) const override {
    return static_cast<RecordedEvent*>(event)->synchronizations_before < synchronizations();
  }
  double elapsedTime(void* first, void* last, c10::DeviceIndex /*device*/) const override {
    TORCH_CHECK(queryEvent(last), "an event's time was asked for before the host had waited for it");
    return std::chrono::duration<double, std::milli>(static_cast<RecordedEvent*>(last)->time -
                                                     static_cast<RecordedEvent*>(first)->time)
        .count();
  }
};

class Hooks final : public at::CUDAHooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasCUDA() const override { return true; }
  void init() const override {}
  bool hasPrimaryContext(c10::DeviceIndex device) const override { return device == own_device().index(); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex /*device*/) const override {
    return device_generator();
  }
};

/// Before main(), as LibTorch looks for CUDA only once.
[[maybe_unused]] const bool is_installed = [] {
  at::CUDAHooksRegistry()->Register("CUDAHooks",
                                    [](at::CUDAHooksArgs /*none*/) { return std::make_unique<Hooks>(); });
  static const c10::impl::DeviceGuardImplRegistrar guard(c10::kCUDA, new Guard);
  c10::SetAllocator(c10::kCUDA, &device_allocator());
  return true;
}();

class SimulatedGpu final : public Gpu {
 public:
  explicit SimulatedGpu(int index)
      : facts_{index,          "simulated", std::to_string(index), settings().capability,
               80'000'000'000, "no driver"} {}

  const Facts& facts() const override { return facts_; }
  const Kernels& kernels() const override { return cuda::kernels(facts_.capability >= ampere); }
  void limit_memory(std::int64_t bytes) const override { set_memory_limit(bytes); }
  Bytes allocated() const override { return allocated_bytes(); }
  Bytes reserved() const override { return allocated_bytes(); }
  std::int64_t free_bytes() const override { return facts_.bytes - allocated_bytes().current; }
  c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                                 int world_size,
                                                 std::chrono::milliseconds /*timeout*/) const override {
    return connect_backend(store, rank, world_size);
  }

 private:
  Facts facts_;
};

}  // namespace
}  // namespace lockstep::simulated

namespace lockstep {

std::unique_ptr<Gpu> open_gpu(int local_rank) {
  using namespace simulated;
  static std::once_flag registered;
  std::call_once(registered, register_kernels);
  const int index = local_rank % settings().devices;
  set_own_device(static_cast<c10::DeviceIndex>(index));
  activity::observe_phases([index](const char* phase, std::int64_t step) {
    begin_phase(phase, step);
    if (settings().fault == Fault::killed && step == fault_step && index == 1) std::raise(SIGKILL);
  });
  return std::make_unique<SimulatedGpu>(index);
}

std::vector<std::string> gpu_libraries() { return {"a simulated device"}; }

}  // namespace lockstep
