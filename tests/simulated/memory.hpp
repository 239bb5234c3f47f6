#pragma once

#include <ATen/core/Tensor.h>

#include "worker/device/gpu.hpp"

// Device memory is host memory behind an address that no process can have, so the host faults if it follows a
// device pointer.
namespace lockstep::simulated {

/// The one device that this process may use.
c10::Device own_device();
void set_own_device(c10::DeviceIndex index);

c10::Allocator& device_allocator();
Gpu::Bytes allocated_bytes();
/// Beyond it, an allocation is a c10::OutOfMemoryError.
void set_memory_limit(std::int64_t bytes);

c10::Allocator& pinned_allocator();
bool is_pinned(const at::Tensor& host);

/// What a kernel finds behind a device pointer. It is null for any other.
void* host_address(const void* device);

/// The same elements as a CPU tensor, for a kernel to work on.
at::Tensor host_view(const at::Tensor& tensor);
/// A result on the host as a device tensor: a view of `base` if that is defined, or else in new memory.
at::Tensor device_view(const at::Tensor& host, const at::Tensor& base = {});
/// Gives `tensor` the size that a kernel has given its host_view().
void follow_resize(const at::Tensor& tensor, const at::Tensor& host);

}  // namespace lockstep::simulated
