#include "worker/ops/rotary.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>

#include "worker/ops/autograd.hpp"
#include "worker/ops/cpu/kernels.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

at::Tensor run_kernel(const at::Tensor& x, const Rotation& rotation, std::int64_t heads, float direction) {
  const at::Tensor input = x.contiguous();
  const at::Tensor cos = rotation.cos.contiguous();
  const at::Tensor sin = rotation.sin.contiguous();
  at::Tensor output = at::empty_like(input);
  cpu::rotate({.input = input.const_data_ptr<float>(),
               .output = output.mutable_data_ptr<float>(),
               .cos = cos.const_data_ptr<float>(),
               .sin = sin.const_data_ptr<float>(),
               .rows = x.size(0),
               .columns = x.size(1),
               .heads = heads,
               .pairs = cos.size(1),
               .direction = direction});
  return output;
}

at::Tensor run_reference(const at::Tensor& x, const Rotation& rotation, std::int64_t heads, float direction) {
  const std::int64_t turned = heads * 2 * rotation.cos.size(1);
  const at::Tensor cos = rotation.cos.unsqueeze(1);
  const at::Tensor sin = rotation.sin.unsqueeze(1).mul(direction);
  const std::vector<at::Tensor> halves = x.slice(1, 0, turned).unflatten(1, {heads, -1}).chunk(2, 2);
  const at::Tensor result =
      at::cat({halves[0].mul(cos).sub_(halves[1].mul(sin)), halves[1].mul(cos).add_(halves[0].mul(sin))}, 2)
          .flatten(1)
          .to(x.scalar_type());
  return turned == x.size(1) ? result : at::cat({result, x.slice(1, turned)}, 1);
}

}  // namespace

Rotation rotation(const at::Tensor& positions, const std::vector<float>& inverse_frequencies) {
  const at::Tensor angles = positions.to(at::kFloat).outer(upload(inverse_frequencies, positions.device()));
  return {angles.cos(), angles.sin()};
}

at::Tensor rotate(const at::Tensor& x, const Rotation& rotation, std::int64_t heads, const Pass& pass) {
  TORCH_CHECK(x.dim() == 2 && x.size(0) == rotation.cos.size(0) &&
                  rotation.sin.sizes() == rotation.cos.sizes() &&
                  heads * 2 * rotation.cos.size(1) <= x.size(1),
              "cannot turn ", heads, " heads of ", x.sizes(), " by angles ", rotation.cos.sizes());
  const auto run = pass.uses_cpu_kernel(x) ? run_kernel : run_reference;
  return with_backward(
      {x}, [&] { return run(x, rotation, heads, 1); },
      [=](const at::Tensor& gradient) { return std::vector{run(gradient, rotation, heads, -1)}; });
}

}  // namespace lockstep
