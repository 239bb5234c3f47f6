#pragma once

#include <cstdint>
#include <optional>

namespace lockstep {

/// Makes CPU tensors come from a pool that keeps what is freed. Packed batches differ in size at every step,
/// and the system allocator would return their memory and fault it in again each time.
void pool_cpu_tensors();

/// The bytes that the pool's tensors have now, and the most that they have had.
std::int64_t tensor_bytes();
std::int64_t peak_tensor_bytes();

/// While it lives, a tensor that would take the pool past `bytes` is a c10::OutOfMemoryError, as on a full
/// GPU.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::optional<std::int64_t> bytes);
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;
  ~MemoryBudget();
};

}  // namespace lockstep
