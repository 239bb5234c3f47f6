#pragma once

#include <ATen/core/Tensor.h>

namespace lockstep {

/// `values` as a tensor on `device`. To a GPU they go through pinned memory, and the host does not wait.
template <typename T>
at::Tensor upload(const std::vector<T>& values, at::Device device);

/// Copies a tensor of any device into `host`, which is contiguous and has its shape and type. From a GPU it
/// goes through a bounded piece of pinned memory, which the driver fills at the full rate of the bus.
void download(const at::Tensor& tensor, const at::Tensor& host);

}  // namespace lockstep
