#include "worker/tasks/contrastive/objective.hpp"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/zeros.h>

#include "worker/ops/upload.hpp"
#include "worker/tasks/contrastive/dataset.hpp"
#include "worker/tasks/contrastive/retrieval.hpp"

namespace lockstep {
namespace {

/// [samples, 2 * size]: each sample's two embeddings.
at::Tensor side_by_side(const EmbedderOutput& output) { return at::cat(output.embeddings.chunk(2), 1); }

/// [samples]: the mean of the cross-entropy in a sample's row and in its column of the similarities.
at::Tensor pair_losses(const at::Tensor& pairs, const at::Tensor& temperature) {
  const std::vector<at::Tensor> sides = pairs.chunk(2, 1);
  const at::Tensor similarities = sides[0].mm(sides[1].t()).mul(temperature);
  return similarities.logsumexp(1).add(similarities.logsumexp(0)).div(2).sub(similarities.diagonal());
}

void add_term(Passes& passes, const std::string& term, const at::Tensor& part, double weight) {
  passes.add(term, part);
  passes.add("train/loss", part.detach().mul(weight));
}

}  // namespace

Contrastive::Contrastive(std::shared_ptr<const Embedder> model, const Execution& execution,
                         ContrastiveConfig config, bool on_pairs)
    : model_(std::move(model)),
      embedding_size_(model_->architecture().hidden_size),
      layout_({{"rank"}, {"temperature"}, {"query", embedding_size_}, {"document", embedding_size_}}),
      execution_(execution),
      config_(config),
      on_pairs_(on_pairs) {
  if (on_pairs) config_.alpha = 0;
}

EmbedderOutput Contrastive::forward(const Batch& batch, bool with_heads) const {
  const auto& inputs = std::any_cast<const ContrastiveBatch&>(batch.extra);
  return model_->forward(inputs.tokens,
                         {inputs.embedded, with_heads ? inputs.masked : at::Tensor(), inputs.targets},
                         execution_);
}

at::Tensor Contrastive::temperature() const { return model_->temperature().clamp(1e-4, 30); }

at::Tensor Contrastive::losses(const Batch& batch) {
  return pair_losses(side_by_side(forward(batch, /*with_heads=*/false)), temperature());
}

std::vector<std::string> Contrastive::terms() const {
  std::vector<std::string> terms;
  if (!on_pairs_) terms = {"train/mlm_loss", "train/next_segment_loss"};
  if (config_.alpha < 1) terms.insert(terms.end(), {"train/contrastive_loss", "train/temperature"});
  return terms;
}

at::Tensor Contrastive::pretraining_loss(Passes& passes, const Batch& batch,
                                         const EmbedderOutput& output) const {
  if (on_pairs_) return at::zeros({}, output.embeddings.options());
  const auto& inputs = std::any_cast<const ContrastiveBatch&>(batch.extra);
  const Step& step = passes.training();
  at::Tensor loss =
      at::cross_entropy_loss(output.next_segment.to(at::kFloat), inputs.is_foreign, {}, at::Reduction::Sum)
          .div(step.samples * (config_.alpha < 1 ? 2 : 1));
  add_term(passes, "train/next_segment_loss", loss, config_.alpha);
  if (inputs.masked.numel() > 0) {
    const at::Tensor masked = output.masked.losses.sum().div(step.weight);
    add_term(passes, "train/mlm_loss", masked, config_.alpha);
    loss = loss.add(masked);
  }
  return loss.mul(config_.alpha);
}

void Contrastive::run(Passes& passes) {
  const bool contrasts = config_.alpha < 1;
  if (contrasts) passes.add_once("train/temperature", temperature());
  if (contrasts && config_.negatives == Negatives::global) return run_over_global_batch(passes);
  run_within_micro_batches(passes);
}

void Contrastive::run_within_micro_batches(Passes& passes) const {
  const Step& step = passes.training();
  for (const MicroBatch& micro : step.micro_batches) {
    const auto loss = [&] {
      const EmbedderOutput output = forward(micro.batch, /*with_heads=*/true);
      at::Tensor pretraining = pretraining_loss(passes, micro.batch, output);
      if (config_.alpha == 1) return pretraining;
      const at::Tensor part = pair_losses(side_by_side(output), temperature()).sum().div(step.samples);
      add_term(passes, "train/contrastive_loss", part, 1 - config_.alpha);
      return pretraining.add(part, 1 - config_.alpha);
    };
    passes.backward(micro, loss, &micro == &step.micro_batches.back());
  }
}

// Every rank takes the loss of all embeddings, and its gradient for them. That then flows back through each
// micro-batch, which is computed again, with the same dropout, unless it is the rank's only one.
void Contrastive::run_over_global_batch(Passes& passes) const {
  const Step& step = passes.training();
  const bool keeps_graph = step.micro_batches.size() == 1;
  EmbedderOutput output;
  const at::Tensor all = passes.gather(2 * embedding_size_, [&](const MicroBatch& micro) {
    const at::AutoGradMode records(keeps_graph);
    // Without the heads the last block has fewer queries, to which flash attention would give other masks.
    output = forward(micro.batch,
                     keeps_graph || execution_.kernels->uses_flash_attention(execution_.product_type));
    return side_by_side(output);
  });
  const at::Tensor scale = temperature().detach().requires_grad_(true);
  const at::Tensor whole = pair_losses(all.requires_grad_(true), scale).mean();
  whole.mul(1 - config_.alpha).backward();
  passes.add_once("train/contrastive_loss", whole);
  passes.add_once("train/loss", whole.detach().mul(1 - config_.alpha));

  for (const MicroBatch& micro : step.micro_batches) {
    const auto loss = [&] {
      if (!keeps_graph) output = forward(micro.batch, /*with_heads=*/true);
      const at::Tensor slopes = all.grad().index_select(0, upload(micro.places, all.device()));
      // The micro-batches of all ranks share the temperature's gradient, so that it is summed once.
      const double share = static_cast<double>(micro.rows.size()) / static_cast<double>(step.samples);
      return pretraining_loss(passes, micro.batch, output)
          .add(side_by_side(output).mul(slopes).sum())
          .add(temperature().dot(scale.grad()), share);
    };
    passes.backward(micro, loss, &micro == &step.micro_batches.back());
  }
}

at::Tensor Contrastive::outcomes(const Batch& batch) {
  const std::vector<at::Tensor> sides = forward(batch, /*with_heads=*/false).embeddings.chunk(2);
  return layout_.join({{"query", sides[0]},
                       {"document", sides[1]},
                       {"temperature", temperature().expand({sides[0].size(0)})}});
}

void Contrastive::settle(const at::Tensor& outcomes) {
  const Retrieval found = retrieve(layout_.columns(outcomes, "query"), layout_.columns(outcomes, "document"),
                                   layout_.column(outcomes, "temperature")[0].item<double>());
  layout_.column(outcomes, "loss").copy_(found.losses);
  layout_.column(outcomes, "rank").copy_(found.ranks);
}

Metrics Contrastive::score(const at::Tensor& outcomes) {
  Metrics metrics = retrieval_scores(layout_.column(outcomes, "rank"));
  metrics.push_back({"temperature", layout_.column(outcomes, "temperature")[0].item<double>()});
  return metrics;
}

}  // namespace lockstep
