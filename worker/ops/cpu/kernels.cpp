#include "worker/ops/fused/kernels.hpp"

#include <ATen/Context.h>
#include <ATen/ops/empty_like.h>
#include <boost/scope/defer.hpp>

#include "worker/ops/blockwise_attention.hpp"
#include "worker/ops/cpu/array_kernels.hpp"
#include "worker/ops/cpu/product.hpp"
#include "worker/ops/cpu/vectorised.hpp"
#include "worker/ops/fused/tensors.hpp"

namespace lockstep {
namespace {

cpu::AttentionProblem problem_of(const AttentionCall& call) {
  return {.query = call.query.const_data_ptr<float>(),
          .key_value = call.key_value.const_data_ptr<float>(),
          .query_offsets = call.layout.query_offsets,
          .key_offsets = call.layout.key_offsets,
          .heads = call.layout.heads,
          .key_value_heads = call.layout.heads / call.group(),
          .head_size = call.head_size(),
          .mask = call.layout.mask,
          .slopes = call.slopes,
          .dropout = fused::mask_of(call.dropout, call.dropout_keys)};
}

at::Tensor attend(const AttentionCall& call) {
  at::Tensor output = at::empty_like(call.query);
  cpu::attention_forward(problem_of(call), output.mutable_data_ptr<float>());
  return output;
}

std::vector<at::Tensor> differentiate_attention(const AttentionCall& call, const at::Tensor& gradient) {
  std::vector gradients{at::empty_like(call.query),
                        call.query.new_empty({call.key_value.size(0), 2 * call.query.size(1)})};
  cpu::attention_backward(problem_of(call), gradient.const_data_ptr<float>(),
                          gradients[0].mutable_data_ptr<float>(), gradients[1].mutable_data_ptr<float>());
  return gradients;
}

/// MKL is tuned for Intel's processors. The choice never follows a timing, as it changes the rounding.
bool has_slow_blas() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd") != 0 && cpu::vector_lanes() >= 8;
#else
  return false;
#endif
}

/// Whether multiply_matrices() takes these, and has enough rows and columns to fill its registers.
bool suits_our_product(const at::Tensor& result, const at::Tensor& left, const at::Tensor& right) {
  const auto has_unit_stride = [](const at::Tensor& it) { return it.stride(0) == 1 || it.stride(1) == 1; };
  return left.scalar_type() == at::kFloat && result.size(0) >= 6 && result.size(1) >= 16 &&
         left.size(1) > 0 && result.stride(1) == 1 && has_unit_stride(left) && has_unit_stride(right);
}

void multiply_with_our_product(const at::Tensor& result, const at::Tensor& left, const at::Tensor& right,
                               const at::Tensor& start) {
  TORCH_CHECK(left.size(1) == right.size(0) && result.size(0) == left.size(0) &&
                  result.size(1) == right.size(1) &&
                  (start.is_same(result) || fused::is_undefined_or(start, {result.size(1)})),
              "cannot multiply ", left.sizes(), " by ", right.sizes(), " into ", result.sizes());
  const auto factor = [](const at::Tensor& it) {
    return cpu::Factor{it.const_data_ptr<float>(), it.stride(0), it.stride(1)};
  };
  const at::Tensor initial = start.is_same(result) ? result : fused::dense(start);
  cpu::multiply_matrices({.left = factor(left),
                          .right = factor(right),
                          .result = result.mutable_data_ptr<float>(),
                          .result_stride = result.stride(0),
                          .rows = result.size(0),
                          .columns = result.size(1),
                          .terms = left.size(1),
                          .start = fused::span_of(initial),
                          .start_stride = start.is_same(result) ? result.stride(0) : 0});
}

class CpuKernels final : public fused::FusedKernels {
 public:
  at::Tensor attention(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                       const Dropout& dropout, const Pass& pass) const override {
    if (query.scalar_type() == at::kDouble)
      return Kernels::attention(query, key_value, layout, dropout, pass);
    return BlockwiseAttention{attend, differentiate_attention}(query, key_value, layout, dropout, pass);
  }

  void multiply(const at::Tensor& result, const at::Tensor& left, const at::Tensor& right,
                const at::Tensor& start) const override {
    if (start.is_same(result) && result.stride(1) != 1 && result.stride(0) == 1) {
      const at::Tensor transposed = result.t();
      return multiply(transposed, right.t(), left.t(), transposed);
    }
    if (has_slow_blas() && suits_our_product(result, left, right))
      return multiply_with_our_product(result, left, right, start);
    // oneDNN compiles a kernel for each new shape, which pays only where it alone has the instructions.
    at::Context& context = at::globalContext();
    const bool was_enabled = context.userEnabledMkldnn();
    const boost::scope::defer_guard restore([&] { context.setUserEnabledMkldnn(was_enabled); });
    context.setUserEnabledMkldnn(left.scalar_type() == at::kBFloat16 && cpu_multiplies_bf16());
    Kernels::multiply(result, left, right, start);
  }

  bool takes(at::ScalarType type) const override { return type == at::kFloat; }

  void run(const fused::ResidualForward& call) const override { cpu::run(call); }
  void run(const fused::ResidualBackward& call) const override { cpu::run(call); }
  void run(const fused::ActivationForward& call) const override { cpu::run(call); }
  void run(const fused::ActivationBackward& call) const override { cpu::run(call); }
  void run(const fused::RotaryProblem& problem) const override { cpu::run(problem); }
  void run(const fused::LogitsForward& call) const override { cpu::run(call); }
  void run(const fused::LogitsBackward& call) const override { cpu::run(call); }
  void run(const fused::AdamProblem& problem) const override { cpu::run(problem); }
  void run(const fused::CodedAdamProblem& problem) const override { cpu::run(problem); }
  void run(const fused::Nf4Problem& problem) const override { cpu::run(problem); }
  void run(const fused::RowNormsProblem& problem) const override { cpu::run(problem); }
};

}  // namespace

const Kernels& cpu_kernels() {
  static const CpuKernels kernels;
  return kernels;
}

bool cpu_multiplies_bf16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16") != 0;  // as all with AMX do
#else
  return false;
#endif
}

}  // namespace lockstep
