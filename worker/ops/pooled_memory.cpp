#include "worker/ops/pooled_memory.hpp"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <mimalloc.h>

namespace lockstep {
namespace {

class PooledAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* data = mi_malloc_aligned(bytes, c10::gAlignment);
    TORCH_CHECK_WITH(OutOfMemoryError, data != nullptr, "out of memory for a tensor of ", bytes,
                     " bytes; lower device_train_microbatch_size or the number of workers");
    return {data, data, &mi_free, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &mi_free; }
  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
};

}  // namespace

void pool_cpu_tensors() {
  static PooledAllocator allocator;
  mi_option_set_default(mi_option_purge_delay, -1);
  c10::SetCPUAllocator(&allocator, /*priority=*/1);
}

}  // namespace lockstep
