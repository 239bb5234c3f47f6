#pragma once

#include <ATen/Parallel.h>

#include "tests/support/gpu.hpp"
#include "tests/worker/ops/ops_fixture.hpp"
#include "worker/device/device.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep::test {

/// Ops on a GPU. On the simulated one, CTest runs them again with the threads in reverse order.
class GpuOps : public Ops {
 protected:
  void SetUp() override {
    require_gpu();
    if (IsSkipped() || HasFailure()) return;
    Config config;
    config.device = DeviceChoice::gpu;
    config.fused_kernels = true;
    device = Device(config, 0, false);
    keep_backward_on_this_thread();
    at::set_num_threads(1);  // for tensors this small, threads only wait for each other
  }

  at::TensorOptions on_gpu(at::ScalarType type = at::kFloat) const {
    return at::device(static_cast<at::Device>(device)).dtype(type);
  }
  at::Tensor send(const at::Tensor& tensor) const { return tensor.to(on_gpu(tensor.scalar_type())); }
  at::Tensor send(const std::vector<std::int64_t>& offsets) const {
    return upload(std::vector<std::int32_t>(offsets.begin(), offsets.end()), device);
  }

  /// With the tolerance of each.
  std::vector<std::pair<at::ScalarType, double>> types() const {
    std::vector<std::pair<at::ScalarType, double>> all{{at::kFloat, 2e-5}, {at::kHalf, 5e-3}};
    if (device.has_bf16()) all.emplace_back(at::kBFloat16, 4e-2);
    return all;
  }

  Device device;
};

}  // namespace lockstep::test
