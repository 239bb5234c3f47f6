#include "tests/simulated/kernels.hpp"

#include <cstring>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/rand.h>

#include "tests/simulated/counts.hpp"
#include "tests/simulated/memory.hpp"
#include "tests/simulated/settings.hpp"
#include "worker/ops/cuda/kernels.hpp"

namespace lockstep::simulated {
namespace {

using torch::jit::Stack;

/// Fresh memory on a GPU holds anything. These bytes are NaN in every floating type.
Stack poisoned_empty(const Call& call) {
  Stack results = run_cpu_kernel(call);
  const c10::Storage& storage = results.front().toTensor().storage();
  if (storage.nbytes() > 0 && !settings().only_counts)
    std::memset(storage.mutable_data(), 0xff, storage.nbytes());
  return results;
}

void fail_to_load_once() {
  static bool has_failed = false;
  if (settings().fault != Fault::kernel_load || current_step() != fault_step ||
      std::exchange(has_failed, true))
    return;
  constexpr int cuda_error_memory_allocation = 2;
  throw c10::AcceleratorError({__func__, __FILE__, __LINE__}, cuda_error_memory_allocation,
                              "CUDA error: out of memory");
}

/// As on tensor cores, 16-bit operands are summed in fp32, and the result is rounded once.
Stack matrix_product(const Call& call) {
  fail_to_load_once();
  const at::ScalarType type = call.arguments.front().toTensor().scalar_type();
  if (c10::elementSize(type) != 2) return run_cpu_kernel(call);
  Call widened = call;
  at::Tensor written;
  for (std::size_t index = 0; c10::IValue& argument : widened.arguments) {
    const c10::AliasInfo* const alias = call.op.schema().arguments()[index++].alias_info();
    if (!argument.isTensor()) continue;
    TORCH_CHECK(argument.toTensor().scalar_type() == type, call.op.schema().name(),
                " got operands of several types");
    if (alias != nullptr && alias->isWrite()) written = argument.toTensor();
    argument = argument.toTensor().to(at::kFloat);
  }
  const at::Tensor result = run_cpu_kernel(widened).front().toTensor();
  if (!written.defined()) return {result.to(type)};
  return {(written.sizes() == result.sizes() ? written : written.resize_(result.sizes())).copy_(result)};
}

Stack native_dropout(const Call& call) {
  const at::Tensor input = call.tensor("input");
  const double probability = call["p"].toDouble();
  const at::Tensor kept = at::rand(input.sizes(), device_generator()).ge(probability);
  return {input.to(at::kFloat).mul(kept).div(1 - probability).to(input.scalar_type()), kept};
}

Stack rms_norm_forward(const Call& call) {
  const at::Tensor input = call.tensor("input");
  const at::Tensor inverse_rms =
      input.square().mean(-1, /*keepdim=*/true).add(call["eps"].toDouble()).rsqrt();
  return {input.mul(inverse_rms).mul(call.tensor("weight")), inverse_rms};
}

Stack rms_norm_backward(const Call& call) {
  const at::Tensor normalised = call.tensor("input").mul(call.tensor("rstd"));
  const at::Tensor scaled = call.tensor("grad_out").mul(call.tensor("weight"));
  const at::Tensor along = normalised.mul(scaled.mul(normalised).mean(-1, /*keepdim=*/true));
  return {scaled.sub(along).mul(call.tensor("rstd")),
          call.tensor("grad_out").mul(normalised).sum_to_size(call.tensor("weight").sizes())};
}

/// CUDA's generator is a seed and an offset. Only flash attention reads the offset here.
class OffsetGenerator final : public at::CPUGeneratorImpl {
 public:
  void set_current_seed(std::uint64_t seed) override {
    CPUGeneratorImpl::set_current_seed(seed);
    offset_ = 0;
  }
  void set_offset(std::uint64_t offset) override {
    TORCH_CHECK(offset % 4 == 0, "offset must be a multiple of 4");
    offset_ = offset;
  }
  std::uint64_t get_offset() const override { return offset_; }

 private:
  std::uint64_t offset_ = 0;
};

}  // namespace

const std::map<std::string, Kernel>& stand_ins() {
  static const std::map<std::string, Kernel> kernels{
      {"aten::_efficient_attention_backward", efficient_attention_backward},
      {"aten::_efficient_attention_forward", efficient_attention_forward},
      {"aten::_flash_attention_backward", flash_attention_backward},
      {"aten::_flash_attention_forward", flash_attention_forward},
      {"aten::_fused_rms_norm", rms_norm_forward},
      {"aten::_fused_rms_norm_backward", rms_norm_backward},
      {"aten::addmm", matrix_product},
      {"aten::addmm.out", matrix_product},
      {"aten::addmm_", matrix_product},
      {"aten::bmm", matrix_product},
      {"aten::copy_", run_cpu_kernel},
      {"aten::empty.memory_format", poisoned_empty},
      {"aten::empty_strided", poisoned_empty},
      {"aten::mm", matrix_product},
      {"aten::mm.out", matrix_product},
      {"aten::native_dropout", native_dropout}};
  return kernels;
}

Stack run_cpu_kernel(const Call& call) {
  Stack stack = call.arguments;
  call.op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &stack);
  return stack;
}

const at::Generator& device_generator() {
  static const at::Generator generator = at::make_generator<OffsetGenerator>();
  return generator;
}

}  // namespace lockstep::simulated

// It reads the factors through the pointers and leading dimensions that cuBLAS is given.
void lockstep::cuda::add_narrow_product(const at::Tensor& total, const at::Tensor& left,
                                        const at::Tensor& right) {
  using namespace simulated;
  TORCH_CHECK(total.scalar_type() == at::kFloat && total.stride(1) == 1 && is_16_bit(left) &&
                  left.dtype() == right.dtype(),
              "cuBLAS takes no such product");
  count_op("cublas::gemm", static_cast<std::int64_t>(2 * total.nbytes() + left.nbytes() + right.nbytes()));
  if (settings().only_counts) return;
  const auto as_read = [](const at::Tensor& factor) {
    const BlasMatrix matrix(factor);
    return host_view(factor)
        .as_strided(factor.sizes(),
                    {matrix.by_column ? 1 : matrix.stride, matrix.by_column ? matrix.stride : 1})
        .to(at::kFloat);
  };
  host_view(total).addmm_(as_read(left), as_read(right));
}
