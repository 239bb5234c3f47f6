#include "worker/tasks/classification/objective.hpp"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cross_entropy_loss.h>

#include "worker/ops/upload.hpp"
#include "worker/tasks/classification/scores.hpp"
#include "worker/telemetry/metrics.hpp"

namespace lockstep {
namespace {

OutcomeLayout outcomes_for(const LabelScheme& labels) {
  if (labels.is_multi_label())
    return OutcomeLayout({{"prediction", labels.outputs()}, {"target", labels.outputs()}});
  return OutcomeLayout({{"prediction"}, {"target", 1, labels.classes}, {"query"}});
}

}  // namespace

Classification::Classification(std::shared_ptr<const Classifier> model, LabelScheme labels,
                               const Execution& execution, double label_smoothing,
                               std::vector<double> class_weights, bool by_query)
    : model_(std::move(model)),
      labels_(std::move(labels)),
      layout_(outcomes_for(labels_)),
      execution_(execution),
      smoothing_(label_smoothing),
      by_query_(by_query),
      class_weights_(std::move(class_weights)) {}

at::Tensor Classification::logits_of(const Batch& batch) const {
  return model_->forward(std::any_cast<const PackedTokens&>(batch.extra), execution_);
}

at::Tensor Classification::losses(const at::Tensor& logits, const at::Tensor& targets) {
  if (labels_.kind == LabelKind::probability)
    return at::binary_cross_entropy_with_logits(logits.squeeze(1), targets, {}, {}, at::Reduction::None);
  if (labels_.is_regression()) return logits.squeeze(1).sub(targets).square();
  if (!class_weights_.empty() && !device_weights_)
    device_weights_ = upload(class_weights_, logits.device()).to(at::kFloat);
  if (labels_.is_multi_label()) {
    return at::binary_cross_entropy_with_logits(logits, targets.mul(1 - smoothing_).add_(smoothing_ / 2), {},
                                                /*pos_weight=*/device_weights_, at::Reduction::None)
        .mean(1);
  }
  return at::cross_entropy_loss(logits, targets.to(at::kLong), device_weights_, at::Reduction::None,
                                /*ignore_index=*/-100, smoothing_);
}

at::Tensor Classification::losses(const Batch& batch) { return losses(logits_of(batch), batch.tensors[0]); }

at::Tensor Classification::outcomes(const Batch& batch) {
  const at::Tensor logits = logits_of(batch);
  const at::Tensor& targets = batch.tensors[0];
  const at::Tensor predictions = labels_.is_regression()    ? logits
                                 : labels_.is_multi_label() ? logits.gt(0)
                                                            : logits.argmax(1);
  std::vector<NamedTensor> values{
      {"loss", losses(logits, targets)}, {"prediction", predictions}, {"target", targets}};
  if (by_query_) values.push_back({"query", batch.tensors[1]});
  return layout_.join(values);
}

Metrics Classification::score(const at::Tensor& outcomes) {
  const at::Tensor said = layout_.columns(outcomes, "prediction").t().contiguous();
  const at::Tensor meant = layout_.columns(outcomes, "target").t().contiguous();
  const std::span predictions(said.const_data_ptr<double>(), said.numel());
  const std::span targets(meant.const_data_ptr<double>(), meant.numel());
  if (labels_.kind == LabelKind::probability) {
    Metrics metrics = logit_scores(predictions, targets);
    if (!by_query_) return metrics;
    const at::Tensor queries = layout_.column(outcomes, "query").contiguous();
    add_metrics(metrics, "",
                reranking_scores(predictions, targets, {queries.const_data_ptr<double>(), targets.size()}));
    return metrics;
  }
  if (labels_.is_regression()) return regression_scores(predictions, targets);
  return (labels_.is_multi_label() ? multi_label_scores : classification_scores)(predictions, targets,
                                                                                 labels_.classes);
}

}  // namespace lockstep
