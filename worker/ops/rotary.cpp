#include "worker/ops/rotary.hpp"

#include "worker/ops/autograd.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {

Rotation rotation(const at::Tensor& positions, const std::vector<float>& inverse_frequencies, float factor) {
  const at::Tensor angles = positions.to(at::kFloat).outer(upload(inverse_frequencies, positions.device()));
  if (factor == 1) return {angles.cos(), angles.sin()};
  return {angles.cos().mul_(factor), angles.sin().mul_(factor)};
}

at::Tensor rotate(const at::Tensor& x, const Rotation& rotation, std::int64_t heads, const Pass& pass) {
  TORCH_CHECK(x.dim() == 2 && x.size(0) == rotation.cos.size(0) &&
                  rotation.sin.sizes() == rotation.cos.sizes() && heads * rotation.head_size() <= x.size(1),
              "cannot turn ", heads, " heads of ", x.sizes(), " by angles ", rotation.cos.sizes());
  const Kernels* const kernels = pass.kernels;
  return with_backward(
      {x}, [&] { return kernels->rotate(x.detach(), rotation, heads, /*forward=*/true); },
      [=](const at::Tensor& gradient) {
        return std::vector{kernels->rotate(gradient, rotation, heads, /*forward=*/false)};
      });
}

}  // namespace lockstep
