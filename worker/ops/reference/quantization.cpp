#include "worker/ops/quantization.hpp"

#include <ATen/ops/bucketize.h>
#include <ATen/ops/stack.h>

#include "worker/ops/fused/moment_codes.hpp"
#include "worker/ops/fused/nf4.hpp"
#include "worker/ops/fused/tensors.hpp"
#include "worker/ops/upload.hpp"

// NF4 and 8-bit AdamW, by tables of what each code stands for.
namespace lockstep {
namespace {

at::Tensor tabulate(int codes, const std::function<float(int)>& decode, at::Device device) {
  std::vector<float> levels(codes);
  for (int code = 0; code < codes; ++code) levels[code] = decode(code);
  return upload(levels, device);
}

at::Tensor moment_levels(Moment moment, at::Device device) {
  const auto decode = [&](int code) {
    return moment == Moment::first ? fused::FirstMomentCode::decode(code)
                                   : fused::SecondMomentCode::decode(code);
  };
  return tabulate(256, decode, device);
}

/// The level of each code, times its block's scale.
at::Tensor scaled_levels(const at::Tensor& levels, const at::Tensor& codes, const at::Tensor& scales) {
  const at::Tensor values = levels.index_select(0, codes.flatten().to(at::kInt));
  return values.view({scales.numel(), -1}).mul_(scales.unsqueeze(1)).flatten();
}

void encode_moments(Moment moment, const at::Tensor& values, const at::Tensor& codes,
                    const at::Tensor& scales) {
  const at::Tensor blocks = values.view({-1, fused::moment_block});
  scales.copy_(blocks.abs().amax(1));
  const at::Tensor shares = blocks.div(scales.clamp_min(1e-37).unsqueeze(1)).flatten();
  const at::Tensor levels = moment_levels(moment, values.device());
  const at::Tensor nearest =
      at::bucketize(shares, levels.slice(0, 0, -1).add(levels.slice(0, 1)).div_(2), /*out_int32=*/true);
  codes.copy_(moment == Moment::first ? nearest : nearest.maximum(shares.gt(0).to(at::kInt)));
}

}  // namespace

at::Tensor decode_moments(Moment moment, const at::Tensor& codes, const at::Tensor& scales) {
  return scaled_levels(moment_levels(moment, codes.device()), codes, scales);
}

void Kernels::adam_8bit(const AdamUpdate& update) const {
  constexpr std::int64_t run_blocks = 1 << 14;  // so that little is in fp32 at a time
  const fused::AdamFactors factors = fused::factors_of(update);
  for (std::int64_t block = 0; block < update.first_scales.numel(); block += run_blocks) {
    const auto run_of = [&](const at::Tensor& all, std::int64_t size = fused::moment_block) {
      return all.slice(0, block * size, (block + run_blocks) * size);
    };
    const at::Tensor values = run_of(update.values);
    const at::Tensor gradients = run_of(update.gradients).mul_(factors.gradient);
    if (factors.penalty != 0) gradients.add_(values, factors.penalty);
    const at::Tensor firsts =
        decode_moments(Moment::first, run_of(update.first_moments), run_of(update.first_scales, 1));
    const at::Tensor seconds =
        decode_moments(Moment::second, run_of(update.second_moments), run_of(update.second_scales, 1));
    firsts.lerp_(gradients, factors.first_share);
    seconds.mul_(factors.beta2).addcmul_(gradients, gradients, factors.second_share);
    values.mul_(factors.shrinkage)
        .addcdiv_(firsts, seconds.sqrt().mul_(factors.root).add_(factors.eps), -factors.stride);
    encode_moments(Moment::first, firsts, run_of(update.first_moments), run_of(update.first_scales, 1));
    encode_moments(Moment::second, seconds, run_of(update.second_moments), run_of(update.second_scales, 1));
    gradients.zero_();
    if (update.narrow_values.defined()) run_of(update.narrow_values).copy_(values);
  }
}

at::Tensor Kernels::decode_nf4(const Nf4Blocks& blocks, at::ScalarType rounded_to,
                               at::ScalarType type) const {
  const at::Tensor codes = at::stack({blocks.codes.bitwise_right_shift(4), blocks.codes.bitwise_and(15)}, -1);
  const at::Tensor levels =
      tabulate(fused::nf4_levels, [](int code) { return fused::nf4_level(code); }, codes.device());
  return scaled_levels(levels, codes, blocks.scales).to(rounded_to).to(type);
}

}  // namespace lockstep
