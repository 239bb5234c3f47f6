#include "worker/parameters/flat_buffers.hpp"

#include <ATen/ops/zeros.h>

#include "common/rounding.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t alignment = 256;

std::int64_t room_for(const at::Tensor& tensor) {
  return round_up(tensor.numel() * tensor.element_size(), alignment);
}

}  // namespace

FlatBuffers::FlatBuffers(std::span<const NamedTensor> tensors, at::Device device, bool change) {
  std::int64_t size = 0;
  for (const NamedTensor& named : tensors) size += room_for(named.tensor);
  live_ = at::zeros({size}, at::TensorOptions(at::kByte).device(device));
  kept_ = change ? live_.clone() : live_;
  for (std::int64_t offset = 0; const NamedTensor& named : tensors) {
    const at::Tensor& tensor = named.tensor;
    const auto view_in = [&](const at::Tensor& bytes) {
      return bytes.narrow(0, offset, tensor.numel() * tensor.element_size())
          .view(tensor.scalar_type())
          .view(tensor.sizes());
    };
    tensor.set_data(view_in(live_).copy_(tensor));
    views_.push_back({named.name, view_in(kept_)});
    offset += room_for(tensor);
  }
  commit();
}

}  // namespace lockstep
