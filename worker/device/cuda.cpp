#include <algorithm>
#include <optional>

#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/util/env.h>
#include <nvtx3/nvToolsExt.h>
#include <spdlog/fmt/fmt.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "common/activity.hpp"
#include "worker/device/gpu.hpp"
#include "worker/ops/cuda/kernels.hpp"

namespace lockstep {
namespace {

std::string name_cuda(int version) { return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10); }

/// Packed batches differ in size at every step, which would leave segments of a fixed size fragmented. A
/// user's own settings for the allocator stand.
void use_expandable_segments() {
  if (c10::utils::has_env("PYTORCH_ALLOC_CONF") || c10::utils::has_env("PYTORCH_CUDA_ALLOC_CONF")) return;
  c10::CachingAllocator::setAllocatorSettings("expandable_segments:True");
}

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(c10::DeviceIndex index) : index_(index) {
    use_expandable_segments();
    at::globalContext().lazyInitDevice(c10::kCUDA);
    c10::cuda::set_device(index);
    const cudaDeviceProp& properties = *at::cuda::getDeviceProperties(index);
    int driver = 0;
    C10_CUDA_CHECK(cudaDriverGetVersion(&driver));
    facts_ = {.index = index,
              .name = properties.name,
              .uuid = "",
              .capability = 10 * properties.major + properties.minor,
              .bytes = static_cast<std::int64_t>(properties.totalGlobalMem),
              .driver = "a driver for " + name_cuda(driver),
              .pci_address = fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID,
                                         properties.pciBusID, properties.pciDeviceID)};
    for (const char byte : properties.uuid.bytes) facts_.uuid += fmt::format("{:02x}", byte & 0xff);
  }

  const Facts& facts() const override { return facts_; }
  const Kernels& kernels() const override { return cuda::kernels(facts_.capability >= ampere); }

  void limit_memory(std::int64_t bytes) const override {
    const double share = static_cast<double>(bytes) / static_cast<double>(facts_.bytes);
    c10::cuda::CUDACachingAllocator::setMemoryFraction(std::min(1.0, share), index_);
  }
  Bytes allocated() const override {
    return total(c10::cuda::CUDACachingAllocator::getDeviceStats(index_).allocated_bytes);
  }
  Bytes reserved() const override {
    return total(c10::cuda::CUDACachingAllocator::getDeviceStats(index_).reserved_bytes);
  }
  std::int64_t free_bytes() const override {
    std::size_t available = 0;
    std::size_t all = 0;
    C10_CUDA_CHECK(cudaMemGetInfo(&available, &all));
    return static_cast<std::int64_t>(available);
  }

  c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& store, int rank,
                                                 int world_size,
                                                 std::chrono::milliseconds timeout) const override {
    // The watchdog is to abort the collectives and leave the process, which may yet save its last step.
    c10::utils::set_env("TORCH_NCCL_ASYNC_ERROR_HANDLING", "2");
    // After an error it would sleep for a minute, for a debugging dump, with a lock that each collective
    // needs.
    c10::utils::set_env("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "0", /*overwrite=*/false);
    c10::utils::set_env("TORCH_NCCL_DUMP_ON_TIMEOUT", "0", /*overwrite=*/false);
    // With priority, a bucket's kernel does not queue behind those of the backward pass.
    const auto options = c10d::ProcessGroupNCCL::Options::create(/*is_high_priority_stream=*/true);
    options->timeout = timeout;
    const auto backend = c10::make_intrusive<c10d::ProcessGroupNCCL>(store, rank, world_size, options);
    backend->eagerConnectSingleDevice({c10::kCUDA, index_});
    return backend;
  }

 private:
  static Bytes total(const c10::CachingAllocator::StatArray& pools) {
    const auto& all = pools[static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE)];
    return {all.current, all.peak};
  }

  c10::DeviceIndex index_;
  Facts facts_;
};

}  // namespace

std::unique_ptr<Gpu> open_gpu(int local_rank) {
  const int visible = static_cast<unsigned char>(c10::cuda::device_count());  // 0 without a driver
  if (visible == 0) return nullptr;
  activity::observe_phases(
      [range = std::optional<nvtxRangeId_t>()](const char* phase, std::int64_t /*step*/) mutable {
        if (range) nvtxRangeEnd(*range);
        range = nvtxRangeStartA(phase);
      });
  return std::make_unique<CudaGpu>(static_cast<c10::DeviceIndex>(local_rank % visible));
}

std::vector<std::string> gpu_libraries() {
  return {name_cuda(CUDART_VERSION), "NCCL " + c10d::getNcclVersion()};
}

}  // namespace lockstep
