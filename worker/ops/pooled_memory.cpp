#include "worker/ops/pooled_memory.hpp"

#include <malloc.h>

#include <atomic>
#include <cstring>
#include <limits>

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <mimalloc.h>

namespace lockstep {
namespace {

constexpr std::int64_t unlimited = std::numeric_limits<std::int64_t>::max();
/// Before each tensor, with its size. The size that was asked for, unlike a block's, is the same in every
/// run.
constexpr std::size_t header = c10::gAlignment;

// LibTorch frees through a plain function, which can reach nothing but globals.
std::atomic<std::int64_t> in_use = 0;
std::atomic<std::int64_t> peak = 0;
std::atomic<std::int64_t> budget = unlimited;

// AddressSanitizer cannot see the bounds of mimalloc's blocks.
#ifdef __SANITIZE_ADDRESS__
void* take_block(std::size_t bytes) { return ::memalign(c10::gAlignment, bytes); }
void give_block(void* block) { ::free(block); }
#else
void* take_block(std::size_t bytes) { return mi_malloc_aligned(bytes, c10::gAlignment); }
void give_block(void* block) { mi_free(block); }
#endif

void release(void* data) {
  if (data == nullptr) return;
  char* block = static_cast<char*>(data) - header;
  std::int64_t size = 0;
  std::memcpy(&size, block, sizeof size);
  in_use -= size;
  give_block(block);
}

class PooledAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    const auto size = static_cast<std::int64_t>(bytes);
    void* block = size <= budget - in_use ? take_block(header + bytes) : nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, block != nullptr, "out of memory for a tensor of ", bytes, " bytes");
    std::memcpy(block, &size, sizeof size);
    const std::int64_t now = in_use += size;
    if (now > peak) peak = now;
    void* data = static_cast<char*>(block) + header;
    return {data, data, &release, c10::Device(c10::kCPU)};
  }
  c10::DeleterFnPtr raw_deleter() const override { return &release; }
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

std::int64_t tensor_bytes() { return in_use; }

std::int64_t peak_tensor_bytes() { return peak; }

MemoryBudget::MemoryBudget(std::optional<std::int64_t> bytes) { budget = bytes.value_or(unlimited); }

MemoryBudget::~MemoryBudget() { budget = unlimited; }

}  // namespace lockstep
