#include "worker/ops/dropout.hpp"

#include <ATen/Context.h>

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

void seed_generator(at::Device device, std::uint64_t seed, std::uint64_t offset) {
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);  // and its offset to 0
  if (offset > 0) generator.set_offset(offset);
}

}  // namespace lockstep
