#include "worker/ops/dropout.hpp"

#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/dropout.h>

#include "common/random.hpp"
#include "worker/ops/residual.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t low_32_bits = 0xffffffff;

/// Dropout::mix, on int64 tensors.
at::Tensor mix(at::Tensor x) {
  x = x.bitwise_xor(x.bitwise_right_shift(16))
          .mul_(std::int64_t{Dropout::first_multiplier})
          .bitwise_and_(low_32_bits);
  x = x.bitwise_xor(x.bitwise_right_shift(15))
          .mul_(std::int64_t{Dropout::second_multiplier})
          .bitwise_and_(low_32_bits);
  return x.bitwise_xor(x.bitwise_right_shift(15));
}

}  // namespace

at::Tensor dropout_factors(const Dropout& dropout, const at::Tensor& keys, const at::Tensor& columns) {
  const at::Tensor row_keys = mix(keys.bitwise_xor(std::int64_t{dropout.site_key()}));
  const at::Tensor steps = columns.mul(std::int64_t{Dropout::column_stride});
  const at::Tensor bits = mix(row_keys.unsqueeze(1).add(steps).bitwise_and_(low_32_bits));
  return bits.ge(std::int64_t{dropout.threshold()}).to(at::kFloat).mul_(dropout.scale());
}

void seed_generator(at::Device device, std::uint64_t seed) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);  // and its offset to 0
}

double seed_dropout(const Dropout& dropout, const Pass& pass, at::Device device) {
  if (!is_active(dropout, pass)) return 0;
  seed_generator(device, derive_key(pass.dropout_seed, dropout.site));
  return dropout.probability;
}

at::Tensor dropout_add(const at::Tensor& x, const Dropout& dropout, const Pass& pass,
                       const at::Tensor& residual) {
  if (pass.gpu != GpuKernels::none) {
    const at::Tensor kept = at::dropout(x, seed_dropout(dropout, pass, x.device()), /*train=*/true);
    return residual.defined() ? residual.add(kept) : kept.to(at::kFloat);
  }
  if (is_16_bit(x)) return dropout_add(x.to(at::kFloat), dropout, pass, residual);
  if (pass.uses_cpu_kernel(x)) return run_residual_kernel({x}, dropout, residual, {}, pass);
  const at::Tensor& keys = pass.dropout_keys;
  const at::Tensor kept =
      is_active(dropout, pass)
          ? x.mul(dropout_factors(dropout, keys, at::arange(x.size(1), keys.options())).to(x.dtype()))
          : x;
  return residual.defined() ? kept.add(residual) : kept;
}

}  // namespace lockstep
