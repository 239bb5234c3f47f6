#include "tests/simulated/memory.hpp"

#include <atomic>
#include <limits>

#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>

namespace lockstep::simulated {
namespace {

/// An address with this bit set is outside the address space, on x86-64 and on Arm.
constexpr std::uintptr_t unmapped_bit = std::uintptr_t{1} << 55;

std::atomic<c10::DeviceIndex> own_index = 0;
std::atomic<std::int64_t> bytes_in_use = 0;
std::atomic<std::int64_t> peak_bytes = 0;
std::atomic<std::int64_t> limit_bytes = std::numeric_limits<std::int64_t>::max();

/// What a device pointer owns.
struct Allocation {
  c10::Storage host;
  std::int64_t bytes;
};

void free_allocation(void* context) {
  const std::unique_ptr<Allocation> allocation(static_cast<Allocation*>(context));
  bytes_in_use -= allocation->bytes;
}

c10::DataPtr device_pointer(const c10::Storage& host) {
  const auto bytes = static_cast<std::int64_t>(host.nbytes());
  TORCH_CHECK_WITH(OutOfMemoryError, bytes <= limit_bytes - bytes_in_use,
                   "the simulated device is out of memory for ", bytes, " bytes");
  peak_bytes = std::max(peak_bytes.load(), bytes_in_use += bytes);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is meant to point nowhere
  void* const address = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(host.data()) | unmapped_bit);
  return {address, new Allocation{host, bytes}, &free_allocation, own_device()};
}

class DeviceAllocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    return device_pointer(
        {{}, static_cast<std::int64_t>(bytes), c10::GetDefaultCPUAllocator(), /*resizable=*/true});
  }
  void copy_data(void* /*target*/, const void* /*source*/, std::size_t /*bytes*/) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "the simulated device has no lazy clones");
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr& /*data*/, c10::Stream /*stream*/) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex /*device*/) override { return {}; }
  void resetAccumulatedStats(c10::DeviceIndex /*device*/) override {}
  void resetPeakStats(c10::DeviceIndex /*device*/) override {}
};

/// Pinned memory is known by this deleter.
void free_pinned(void* data) { c10::GetDefaultCPUAllocator()->raw_deallocate(data); }

class PinnedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    void* const data = c10::GetDefaultCPUAllocator()->raw_allocate(bytes);
    return {data, data, &free_pinned, c10::kCPU};
  }
  void copy_data(void* target, const void* source, std::size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
};

at::Tensor view_like(c10::Storage storage, c10::DispatchKey key, const at::Tensor& like) {
  at::Tensor view =
      at::detail::make_tensor<c10::TensorImpl>(std::move(storage), c10::DispatchKeySet(key), like.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  return view;
}

const Allocation& allocation_of(const at::Tensor& tensor) {
  return *static_cast<const Allocation*>(tensor.storage().data_ptr().get_context());
}

}  // namespace

c10::Device own_device() { return {c10::kCUDA, own_index}; }

void set_own_device(c10::DeviceIndex index) { own_index = index; }

c10::Allocator& device_allocator() {
  static DeviceAllocator allocator;
  return allocator;
}

Gpu::Bytes allocated_bytes() { return {bytes_in_use, peak_bytes}; }

void set_memory_limit(std::int64_t bytes) { limit_bytes = bytes; }

c10::Allocator& pinned_allocator() {
  static PinnedAllocator allocator;
  return allocator;
}

bool is_pinned(const at::Tensor& host) { return host.storage().data_ptr().get_deleter() == &free_pinned; }

void* host_address(const void* device) {
  const auto address = reinterpret_cast<std::uintptr_t>(device);
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it undoes device_pointer()
  return (address & unmapped_bit) != 0 ? reinterpret_cast<void*>(address & ~unmapped_bit) : nullptr;
}

at::Tensor host_view(const at::Tensor& tensor) {
  return view_like(allocation_of(tensor).host, c10::DispatchKey::CPU, tensor);
}

at::Tensor device_view(const at::Tensor& host, const at::Tensor& base) {
  if (base.defined()) return view_like(base.storage(), c10::DispatchKey::CUDA, host);
  return view_like(
      {{}, host.storage().nbytes(), device_pointer(host.storage()), &device_allocator(), /*resizable=*/true},
      c10::DispatchKey::CUDA, host);
}

void follow_resize(const at::Tensor& tensor, const at::Tensor& host) {
  TORCH_CHECK_NOT_IMPLEMENTED(host.storage().is_alias_of(allocation_of(tensor).host),
                              "the simulated device cannot give a tensor another's storage");
  if (host.storage().nbytes() != tensor.storage().nbytes()) {
    tensor.storage().set_data_ptr_noswap(device_pointer(host.storage()));
    tensor.storage().set_nbytes(host.storage().nbytes());
  }
  if (host.sizes() != tensor.sizes() || host.strides() != tensor.strides())
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
}

}  // namespace lockstep::simulated
