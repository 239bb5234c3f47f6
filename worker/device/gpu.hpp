#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <c10/util/intrusive_ptr.h>

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

namespace lockstep {

class Kernels;

/// The GPU that this thread's kernels go to. It is all that needs the headers of CUDA and NCCL.
class Gpu {
 public:
  /// The first capability with bf16, tf32 and flash attention.
  static constexpr int ampere = 80;

  struct Facts {
    int index = 0;
    std::string name;
    std::string uuid;    ///< the same for all processes that have this GPU, whatever they see of the others
    int capability = 0;  ///< 80 for 8.0
    std::int64_t bytes = 0;
    std::string driver;         ///< such as "a driver for CUDA 13.0"
    std::string pci_address{};  ///< such as "0000:3b:00.0"
  };

  struct Bytes {
    std::int64_t current = 0;
    std::int64_t peak = 0;
  };

  virtual ~Gpu() = default;

  virtual const Facts& facts() const = 0;
  virtual const Kernels& kernels() const = 0;
  /// Makes it an out-of-memory error for tensors to take more.
  virtual void limit_memory(std::int64_t bytes) const = 0;
  /// By tensors, and by the allocator that caches their memory.
  virtual Bytes allocated() const = 0;
  virtual Bytes reserved() const = 0;
  /// What no process has taken.
  virtual std::int64_t free_bytes() const = 0;

  /// A collective over the ranks that share `store`. NCCL's watchdog aborts a collective after `timeout`.
  virtual c10::intrusive_ptr<c10d::Backend> connect_nccl(const c10::intrusive_ptr<c10d::Store>& store,
                                                         int rank, int world_size,
                                                         std::chrono::milliseconds timeout) const = 0;
};

/// Of the visible GPUs, the one of this local rank; with fewer, ranks take turns. Null if there is none.
/// From then on, the phases in common/activity.hpp are NVTX ranges too.
std::unique_ptr<Gpu> open_gpu(int local_rank);

/// Such as "CUDA 13.0" and "NCCL 2.29.3". None in a build for CPUs.
std::vector<std::string> gpu_libraries();

}  // namespace lockstep
