#include "worker/ops/norms.hpp"

#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>

#include "worker/ops/residual.hpp"

namespace lockstep {

at::Tensor Norm::operator()(const at::Tensor& x, const Pass& pass) const {
  if (!weight.defined()) return x;
  const at::Tensor input = x.to(weight.scalar_type());
  if (pass.uses_cpu_kernel(input)) return run_residual_kernel({input}, {}, {}, *this, pass);
  return rms ? at::rms_norm(input, weight.sizes(), weight, eps)
             : at::layer_norm(input, weight.sizes(), weight, bias, eps);
}

}  // namespace lockstep
