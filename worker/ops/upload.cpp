#include "worker/ops/upload.hpp"

#include <algorithm>

#include <ATen/ops/empty.h>

namespace lockstep {

template <typename T>
at::Tensor upload(const std::vector<T>& values, at::Device device) {
  const at::Tensor host =
      at::empty({std::ssize(values)}, at::TensorOptions().dtype<T>().pinned_memory(!device.is_cpu()));
  std::ranges::copy(values, host.mutable_data_ptr<T>());
  // The pinned allocator keeps the block until the copy is done.
  return host.to(device, host.scalar_type(), /*non_blocking=*/true);
}

void download(const at::Tensor& tensor, const at::Tensor& host) {
  constexpr std::int64_t piece_bytes = 64 << 20;
  if (tensor.is_cpu() || tensor.numel() == 0) {
    host.copy_(tensor);
    return;
  }
  const std::int64_t size = piece_bytes / tensor.element_size();
  const at::Tensor pinned = at::empty({size}, host.options().pinned_memory(true));
  const std::vector<at::Tensor> targets = host.view({-1}).split(size);
  for (std::size_t index = 0; const at::Tensor& piece : tensor.reshape({-1}).split(size))
    targets[index++].copy_(pinned.narrow(0, 0, piece.numel()).copy_(piece));
}

template at::Tensor upload(const std::vector<std::int32_t>&, at::Device);
template at::Tensor upload(const std::vector<std::int64_t>&, at::Device);
template at::Tensor upload(const std::vector<float>&, at::Device);
template at::Tensor upload(const std::vector<double>&, at::Device);

}  // namespace lockstep
