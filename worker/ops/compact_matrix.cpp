#include "worker/ops/compact_matrix.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include "worker/ops/fused/nf4.hpp"
#include "worker/ops/quantization.hpp"

namespace lockstep {
namespace {

std::int64_t nf4_blocks_of(std::int64_t values) { return (values + fused::nf4_block - 1) / fused::nf4_block; }

}  // namespace

std::int64_t CompactMatrix::bytes(const MatrixForm& as) const {
  constexpr std::int64_t float_bytes = sizeof(float);
  const std::int64_t values = part_outputs_ * inputs_;
  const std::int64_t base = as.is_nf4 ? nf4_blocks_of(values) * (fused::nf4_block / 2 + float_bytes)
                                      : values * static_cast<std::int64_t>(c10::elementSize(as.type));
  return parts_ * (base + as.low_rank * (part_outputs_ + inputs_) * float_bytes);
}

void CompactMatrix::allocate(at::Device device, const Kernels& kernels) {
  const auto make = [&](at::IntArrayRef shape, at::ScalarType type) {
    return at::zeros(shape, at::device(device).dtype(type));
  };
  allocate(make, kernels);
}

void CompactMatrix::allocate(const MakeTensor& make, const Kernels& kernels) {
  kernels_ = &kernels;
  const std::int64_t blocks = nf4_blocks_of(part_outputs_ * inputs_);
  if (form.is_nf4) {
    whole_.nf4 = {make({parts_, blocks, fused::nf4_block / 2}, at::kByte),
                  make({parts_, blocks}, at::kFloat)};
  } else {
    whole_.values = make({parts_, part_outputs_, inputs_}, form.type);
  }
  if (form.low_rank == 0) return;
  whole_.a = make({parts_, form.low_rank, inputs_}, at::kFloat);
  whole_.b = make({parts_, part_outputs_, form.low_rank}, at::kFloat);
}

CompactMatrix::Part CompactMatrix::part(std::int64_t index) const {
  const auto of = [&](const at::Tensor& all) { return all.defined() ? all.select(0, index) : all; };
  return {of(whole_.values), {of(whole_.nf4.codes), of(whole_.nf4.scales)}, of(whole_.a), of(whole_.b)};
}

std::vector<at::Tensor> CompactMatrix::tensors() const {
  std::vector all{whole_.values, whole_.nf4.codes, whole_.nf4.scales, whole_.a, whole_.b};
  std::erase_if(all, [](const at::Tensor& tensor) { return !tensor.defined(); });
  return all;
}

at::Tensor CompactMatrix::decode(const Part& part, std::int64_t first, std::int64_t count,
                                 at::ScalarType type) const {
  const at::ScalarType wide = form.low_rank > 0 ? at::kFloat : type;
  const at::Tensor base =
      form.is_nf4 ? decode_nf4(part.nf4, first * inputs_, count * inputs_, form.type, wide, *kernels_)
                        .view({count, -1})
                  : part.values.narrow(0, first, count).to(wide);
  if (form.low_rank > 0) kernels_->multiply(base, part.b.narrow(0, first, count), part.a, base);
  return base.to(type);
}

at::Tensor CompactMatrix::rows(std::int64_t first, std::int64_t count, at::ScalarType type) const {
  if (!form.is_nf4 && form.low_rank == 0)
    return whole_.values.view({-1, inputs_}).narrow(0, first, count).to(type);
  std::vector<at::Tensor> pieces;
  for (std::int64_t row = first; row < first + count; row += pieces.back().size(0)) {
    const std::int64_t within = row % part_outputs_;
    pieces.push_back(decode(part(row / part_outputs_), within,
                            std::min(part_outputs_ - within, first + count - row), type));
  }
  return pieces.size() == 1 ? pieces.front() : at::cat(pieces);
}

}  // namespace lockstep
