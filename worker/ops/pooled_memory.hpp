#pragma once

namespace lockstep {

/// Makes CPU tensors come from a pool that keeps what is freed. Packed batches differ in size at every step,
/// and the system allocator would return their memory and fault it in again each time.
void pool_cpu_tensors();

}  // namespace lockstep
