#include "worker/models/classifier.hpp"

#include <ATen/ops/arange.h>

namespace lockstep {
namespace {

/// [samples]: each sample's last token that is not `pad_id`, or its first if all are.
at::Tensor last_tokens(const PackedTokens& tokens, std::optional<std::int64_t> pad_id) {
  const std::int64_t count = tokens.offsets.back();
  at::Tensor ends = tokens.first_tokens.roll(-1).sub(1).remainder(count);
  if (!pad_id) return ends;
  const at::Tensor is_candidate = tokens.ids.ne(*pad_id).logical_or_(tokens.positions.eq(0));
  const at::Tensor latest = std::get<0>(at::arange(count, ends.options()).mul_(is_candidate).cummax(0));
  return latest.index_select(0, ends);
}

}  // namespace

Classifier::Classifier(const Architecture& architecture, std::int64_t outputs)
    : Model(architecture, {"SEQ_CLS", {"classifier", "score"}}),
      head_(factory_, architecture.classifier_head),
      output_(factory_.linear(
          {architecture.names.classifier}, architecture.hidden_size, outputs,
          {architecture.biases.classifier, architecture.init_std.classifier, Role::output})) {}

at::Tensor Classifier::forward(const PackedTokens& tokens, const Execution& execution) const {
  const Pooling pooling = architecture().pooling;
  const ReadRows read{
      pooling == Pooling::last ? last_tokens(tokens, architecture().trailing_pad_id) : tokens.first_tokens,
      /*one_per_sample=*/true};
  const at::Tensor pooled =
      pooling == Pooling::first || pooling == Pooling::last
          ? body_.forward(tokens, read, execution)
          : execution.kernels->pool(body_.forward(tokens, {}, execution), tokens,
                                    pooling == Pooling::mean ? Reduction::mean : Reduction::max);
  const Pass pass = pass_over(tokens, read, execution);
  return output_(head_(pooled, pass), pass).to(at::kFloat);
}

}  // namespace lockstep
