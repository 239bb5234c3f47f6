#pragma once

#include <chrono>

#include <c10/core/Device.h>
#include <c10/core/Event.h>

#include "common/config/config.hpp"
#include "worker/device/gpu.hpp"
#include "worker/ops/kernels.hpp"

namespace lockstep {

/// Where a worker computes: its CPU cores, or one GPU.
class Device {
 public:
  Device() = default;
  /// Chooses by the config, and sets LibTorch up for it. With `debug`, kernels are synchronous.
  Device(const Config& config, int local_rank, bool debug);

  operator c10::Device() const;
  /// Null on a CPU.
  const Gpu* gpu() const { return gpu_.get(); }
  /// Such as "cpu" or "GPU 3 (NVIDIA H100, 85.0 GB)".
  std::string describe() const;

  /// Whether it has tensor cores for bf16 and tf32.
  bool has_bf16() const;
  /// Follows the config again, once its `precision: auto` is settled.
  void set_precision(const Config& config);
  /// On a GPU, compares the kernels of that precision with the reference, and throws Failure if one differs.
  void prove_kernels() const;
  const Execution& execution() const { return execution_; }
  const Kernels& kernels() const { return *execution_.kernels; }
  /// `max_memory`, where a MemoryBudget has to enforce it. A GPU's allocator does so itself.
  std::optional<std::int64_t> host_budget() const { return gpu_ ? std::nullopt : max_memory_; }
  /// The most that tensors can have, and how an error says where that is from, as in "max_memory is".
  std::pair<std::int64_t, std::string> memory_limit() const;
  std::int64_t tensor_bytes() const;
  std::int64_t peak_tensor_bytes() const;
  /// Limits a GPU's tensors to `max_memory`, and to usable_bytes(). Call it once NCCL has its buffers.
  void limit_gpu_memory() const;
  /// After running out of memory. Loading a kernel needs some too, and cannot take it from the cache.
  void release_cache() const;

 private:
  std::unique_ptr<Gpu> gpu_;
  Execution execution_;
  std::optional<std::int64_t> max_memory_;
};

/// The kernels and types for this config on a GPU of that capability, or with 0 on a CPU. `fused` are the
/// device's own.
Execution choose_execution(const Config& config, const Kernels& fused, int capability);

/// How much of a GPU's `available` memory tensors may take. The rest, 1 to 2 GiB, is for what CUDA, cuBLAS
/// and NCCL allocate later by themselves, such as the code of a kernel at its first launch.
std::int64_t usable_bytes(std::int64_t available);

/// Whether `error` is a lack of memory, after which the device still works: for a tensor, for loading a
/// kernel, or for cuBLAS.
bool is_out_of_memory(const c10::Error& error);

/// Times work that a GPU may do long after it is asked to.
class WorkTimer {
 public:
  explicit WorkTimer(c10::Device device);

  void stop();
  /// Only once a result of later work has been read from the device.
  double seconds() const;

 private:
  c10::Device device_;
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  std::chrono::duration<double> taken_{};
  std::vector<c10::Event> events_;
};

}  // namespace lockstep
