#include "worker/ops/fused/kernels.hpp"

#include <ATen/Context.h>
#include <ATen/ops/empty_like.h>
#include <boost/scope/defer.hpp>

#include "worker/ops/blockwise_attention.hpp"
#include "worker/ops/cached_attention.hpp"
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
          .dropout = fused::mask_of(call.dropout, call.dropout_keys),
          .bias = fused::span_of(call.layout.bias),
          .bias_width = call.layout.bias.defined() ? call.layout.bias.size(1) : 0};
}

at::Tensor attend(const AttentionCall& call) {
  at::Tensor output = at::empty_like(call.query);
  cpu::attention_forward(problem_of(call), output.mutable_data_ptr<float>());
  return output;
}

std::vector<at::Tensor> differentiate_attention(const AttentionCall& call, const at::Tensor& gradient) {
  std::vector gradients{at::empty_like(call.query),
                        call.query.new_empty({call.key_value.size(0), 2 * call.query.size(1)})};
  cpu::AttentionProblem problem = problem_of(call);
  const at::Tensor of_bias =
      call.query.new_zeros({std::ssize(problem.key_offsets) - 1, problem.heads, problem.bias_width});
  problem.bias_gradients = of_bias.mutable_data_ptr<float>();
  cpu::attention_backward(problem, gradient.const_data_ptr<float>(), gradients[0].mutable_data_ptr<float>(),
                          gradients[1].mutable_data_ptr<float>());
  if (problem.bias != nullptr) gradients.push_back(of_bias.sum(0));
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

/// Whether multiply_few_rows() takes these.
bool has_few_rows(const at::Tensor& input, const at::Tensor& weight) {
  return input.scalar_type() == at::kFloat && input.size(0) <= cpu::FewRowsProblem::most_rows &&
         input.size(1) > 0 && input.is_contiguous() && weight.is_contiguous() &&
         (weight.scalar_type() == at::kFloat || weight.scalar_type() == at::kBFloat16);
}

void multiply_with_few_rows(const at::Tensor& result, const at::Tensor& input, const at::Tensor& weight,
                            const at::Tensor& given_bias) {
  TORCH_CHECK(input.size(1) == weight.size(1) && result.stride(1) == 1 &&
                  result.sizes() == at::IntArrayRef({input.size(0), weight.size(0)}) &&
                  fused::is_undefined_or(given_bias, {weight.size(0)}),
              "cannot multiply ", input.sizes(), " by the transpose of ", weight.sizes(), " into ",
              result.sizes());
  const at::Tensor bias = fused::dense(given_bias);
  cpu::multiply_few_rows({.input = input.const_data_ptr<float>(),
                          .weight = weight.const_data_ptr(),
                          .is_bf16 = is_16_bit(weight),
                          .bias = fused::span_of(bias),
                          .result = result.mutable_data_ptr<float>(),
                          .result_stride = result.stride(0),
                          .rows = input.size(0),
                          .outputs = weight.size(0),
                          .terms = input.size(1)});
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
    if (!start.is_same(result) && result.stride(1) == 1 && has_few_rows(left, right.t()))
      return multiply_with_few_rows(result, left, right.t(), start);
    if (has_slow_blas() && suits_our_product(result, left, right))
      return multiply_with_our_product(result, left, right, start);
    // oneDNN compiles a kernel for each new shape, which pays only where it alone has the instructions.
    at::Context& context = at::globalContext();
    const bool was_enabled = context.userEnabledMkldnn();
    const boost::scope::defer_guard restore([&] { context.setUserEnabledMkldnn(was_enabled); });
    context.setUserEnabledMkldnn(left.scalar_type() == at::kBFloat16 && cpu_multiplies_bf16());
    Kernels::multiply(result, left, right, start);
  }

  at::Tensor attend_to_cache(const at::Tensor& query, const at::Tensor& cache, const CachedRuns& runs,
                             std::int64_t heads, const std::vector<float>& slopes) const override {
    if (cache.scalar_type() != at::kFloat) return Kernels::attend_to_cache(query, cache, runs, heads, slopes);
    const at::Tensor queries = query.contiguous();
    const std::int64_t head_size = query.size(1) / heads;
    at::Tensor output = at::empty_like(queries);
    cpu::attend_to_cache({queries.const_data_ptr<float>(), cache.const_data_ptr<float>(), runs.last_slots,
                          runs.lengths, heads, cache.size(1) / 2 / head_size, head_size, slopes},
                         output.mutable_data_ptr<float>());
    return output;
  }

  bool widens_in_product(const at::Tensor& rows, const at::Tensor& weight) const override {
    return has_few_rows(rows, weight);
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
