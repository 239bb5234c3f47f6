#include "worker/ops/cuda/kernels.hpp"

#include <ATen/ops/empty.h>

#include "worker/ops/autograd.hpp"
#include "worker/ops/cuda/attention.hpp"
#include "worker/ops/cuda/launches.hpp"
#include "worker/ops/fused/kernels.hpp"
#include "worker/ops/fused/tensors.hpp"

namespace lockstep::cuda {
namespace {

using fused::span_of;

class CudaKernels final : public fused::FusedKernels {
 public:
  explicit CudaKernels(bool has_flash_attention) : has_flash_(has_flash_attention) {}

  at::Tensor attention(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                       const Dropout& dropout, const Pass& pass) const override {
    const AttentionKernel kernel =
        choose_attention(layout, {.flash = uses_flash_attention(query.scalar_type()),
                                  .drops = is_active(dropout, pass),
                                  .head_size = query.size(1) / layout.heads});
    if (kernel == AttentionKernel::padded) return padded_attention(query, key_value, layout, dropout, pass);
    if (kernel == AttentionKernel::memory_efficient)
      return memory_efficient_attention(query, key_value, layout);
    return flash_attention(query, key_value, layout, is_active(dropout, pass) ? dropout : Dropout());
  }

  at::Tensor pool(const at::Tensor& hidden, const PackedTokens& tokens, Reduction reduction) const override {
    const at::Tensor offsets = tokens.device_offsets;
    const at::Tensor rows = fused::dense(hidden);
    const at::Tensor pooled = rows.new_empty({offsets.size(0) - 1, rows.size(1)});
    const at::Tensor counts = rows.new_empty(pooled.sizes());
    const bool takes_mean = reduction == Reduction::mean;
    const auto problem = [=](const at::Tensor& given) {
      return PoolingProblem{takes_mean,      span_of<std::int32_t>(offsets),
                            pooled.size(1),  span_of(given),
                            span_of(pooled), span_of(counts)};
    };
    const auto forward = [&] {
      launch(problem(rows));
      return pooled.detach();
    };
    return with_backward(
        {hidden}, forward,
        [problem, kept = takes_mean ? at::Tensor() : rows, count = rows.size(0)](const at::Tensor& gradient) {
          const at::Tensor incoming = gradient.contiguous();
          const at::Tensor outgoing = gradient.new_empty({count, gradient.size(1)});
          PoolingProblem backward = problem(kept);
          backward.of_pooled = span_of(incoming);
          backward.of_hidden = span_of(outgoing);
          launch(backward);
          return Tensors{outgoing};
        });
  }

  void multiply(const at::Tensor& result, const at::Tensor& left, const at::Tensor& right,
                const at::Tensor& start) const override {
    if (result.dtype() == left.dtype() || left.numel() == 0 || right.numel() == 0)
      return Kernels::multiply(result, left, right, start);
    result.stride(1) == 1 ? add_narrow_product(result, left, right)
                          : add_narrow_product(result.t(), right.t(), left.t());
  }

  void add_rows(const at::Tensor& total, const at::Tensor& rows) const override {
    if (rows.numel() == 0) return;
    launch(RowSum{fused::element_of(rows.scalar_type()), fused::any_span(rows, rows.scalar_type()),
                  rows.size(0), rows.size(1), rows.stride(0), span_of(total)});
  }

  at::Tensor look_up(std::span<const Lookup> lookups) const override {
    const std::int64_t tokens = lookups.front().ids.size(0);
    const std::int64_t columns = lookups.front().table.size(1);
    if (lookups.size() > TableSum::most_tables || tokens == 0) return Kernels::look_up(lookups);
    at::Tensor output = lookups.front().table.new_empty({tokens, columns});
    TableSum problem{{}, {}, tokens, columns, span_of(output)};
    Tensors ids;
    for (const Lookup& lookup : lookups) {
      TORCH_CHECK(
          lookup.table.is_contiguous() && lookup.table.size(1) == columns && lookup.ids.size(0) == tokens,
          "a table ", lookup.table.sizes(), " or its ids do not fit the sum ", output.sizes());
      problem.tables[ids.size()] = span_of(lookup.table);
      const at::Tensor own = lookup.ids.contiguous();
      problem.ids[ids.size()] = span_of<std::int64_t>(own);
      ids.push_back(own);
    }
    launch(problem);
    return output;
  }

  void add_to_table(const Lookup& lookup, const at::Tensor& rows) const override {
    if (rows.numel() == 0) return;
    const auto [ids, tokens] =
        lookup.ids.sort(/*stable=*/std::optional(true), /*dim=*/0, /*descending=*/false);
    const at::Tensor added = rows.contiguous();
    launch(TableUpdate{span_of(lookup.table), span_of<std::int64_t>(ids), span_of<std::int64_t>(tokens),
                       lookup.frozen_row.value_or(-1), rows.size(0), rows.size(1), span_of(added)});
  }

  bool keeps_narrow_weights() const override { return true; }
  bool pads_attention(at::ScalarType product_type) const override {
    return !uses_flash_attention(product_type);
  }
  bool uses_flash_attention(at::ScalarType product_type) const override {
    return has_flash_ && c10::elementSize(product_type) == 2;
  }

  bool takes(at::ScalarType type) const override { return type != at::kDouble; }
  bool normalises(std::int64_t columns) const override {
    return columns <= (columns % 8 == 0 ? widest_norm : widest_norm / 2);
  }

  void run(const fused::ResidualForward& call) const override { launch(call); }
  void run(const fused::ResidualBackward& call) const override { launch(call); }
  void run(const fused::ActivationForward& call) const override { launch(call); }
  void run(const fused::ActivationBackward& call) const override { launch(call); }
  void run(const fused::RotaryProblem& problem) const override { launch(problem); }
  void run(const fused::LogitsForward& call) const override { launch(call); }
  void run(const fused::LogitsBackward& call) const override { launch(call); }
  void run(const fused::AdamProblem& problem) const override { launch(problem); }
  void run(const fused::CodedAdamProblem& problem) const override { launch(problem); }
  void run(const fused::Nf4Problem& problem) const override { launch(problem); }
  void run(const fused::RowNormsProblem& problem) const override { launch(problem); }

 private:
  bool has_flash_;
};

}  // namespace

Scratch::Scratch(std::int64_t floats) {
  if (floats == 0) return;
  const auto tensor =
      std::make_shared<at::Tensor>(at::empty({floats}, at::device(at::kCUDA).dtype(at::kFloat)));
  owner_ = tensor;
  span_ = span_of(*tensor);
}

const Kernels& kernels(bool has_flash_attention) {
  static const CudaKernels with_flash(true);
  static const CudaKernels without_flash(false);
  return has_flash_attention ? with_flash : without_flash;
}

}  // namespace lockstep::cuda
