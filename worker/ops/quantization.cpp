#include "worker/ops/quantization.hpp"

#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/fused/nf4.hpp"
#include "worker/ops/fused/tensors.hpp"

namespace lockstep {

Nf4Blocks encode_nf4(const at::Tensor& values) {
  TORCH_CHECK(values.is_cpu() && values.is_contiguous(), "NF4 is encoded from one array on the host");
  const std::int64_t count = (values.numel() + fused::nf4_block - 1) / fused::nf4_block;
  Nf4Blocks blocks{values.new_empty({count, fused::nf4_block / 2}, at::kByte), values.new_empty({count})};
  cpu::encode_nf4(fused::span_of(values), fused::span_of<std::uint8_t>(blocks.codes),
                  fused::span_of(blocks.scales));
  return blocks;
}

at::Tensor decode_nf4(const Nf4Blocks& blocks, std::int64_t first, std::int64_t count,
                      at::ScalarType rounded_to, at::ScalarType type, const Kernels& kernels) {
  const std::int64_t begin = first / fused::nf4_block;
  const std::int64_t end = (first + count + fused::nf4_block - 1) / fused::nf4_block;
  return kernels
      .decode_nf4({blocks.codes.slice(0, begin, end), blocks.scales.slice(0, begin, end)}, rounded_to, type)
      .narrow(0, first % fused::nf4_block, count);
}

}  // namespace lockstep
