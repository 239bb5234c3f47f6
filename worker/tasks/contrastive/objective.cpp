#include "worker/tasks/contrastive/objective.hpp"

#include <numeric>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/zeros.h>

#include "common/activity.hpp"
#include "common/errors.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

const ContrastiveBatch& inputs_of(const Batch& batch) {
  return std::any_cast<const ContrastiveBatch&>(batch.extra);
}

/// [inputs]: the slot of each of a micro-batch's inputs. `samples` has its samples' places in `texts`.
at::Tensor slots_in(const TextSlots& texts, const Batch& batch, std::span<const std::int64_t> samples) {
  const ContrastiveBatch& inputs = inputs_of(batch);
  std::vector<std::int64_t> slots;
  slots.reserve(inputs.origins.size());
  for (const auto& [sample, text] : inputs.origins) slots.push_back(texts.slot(samples[sample], text));
  return upload(slots, inputs.tokens.ids.device());
}

void add_term(Passes& passes, const std::string& term, const at::Tensor& part, double weight) {
  passes.add(term, part);
  passes.add("train/loss", part.detach().mul(weight));
}

}  // namespace

Contrastive::Contrastive(std::shared_ptr<const Embedder> model, const Execution& execution,
                         ContrastOptions options)
    : model_(std::move(model)),
      layout_({{"vector", model_->size()}}),
      execution_(execution),
      options_(std::move(options)) {
  if (options_.pairs && !options_.pairs->is_graded()) known_.emplace(*options_.pairs);
}

EmbedderOutput Contrastive::forward(const Batch& batch, bool with_heads) const {
  EmbedderRows rows = inputs_of(batch).rows;
  if (!with_heads) rows.masked = at::Tensor();
  EmbedderOutput output = model_->forward(inputs_of(batch).tokens, rows, execution_);
  if (!model_->pools_at_separator()) output.embeddings = normalise_rows(output.embeddings);
  return output;
}

at::Tensor Contrastive::temperature() const { return model_->temperature().clamp(1e-4, 30).squeeze(0); }

double Contrastive::current_scale() const {
  return learns_scale() ? temperature().item<double>() : options_.scale;
}

at::Tensor Contrastive::losses(const Batch& /*batch*/) {
  throw Failure("the contrastive loss is of a whole batch, and not of single samples");
}

at::Tensor Contrastive::sample_losses(const Step& step) const {
  const TextSlots texts = slots_of(step.rows);
  at::Tensor vectors;
  for (const MicroBatch& micro : step.micro_batches) {
    activity::tick();
    const at::Tensor own = forward(micro.batch, /*with_heads=*/false).embeddings;
    if (!vectors.defined()) vectors = own.new_zeros({texts.size(), model_->size()});
    vectors.index_copy_(0, slots_in(texts, micro.batch, micro.places), own);
  }
  return contrast_by_sample({texts, vectors, scale_like(vectors), options_.both_directions});
}

at::Tensor Contrastive::scale_like(const at::Tensor& vectors) const {
  return learns_scale() ? temperature().detach() : vectors.new_full({}, options_.scale);
}

at::Tensor Contrastive::outcomes(const Batch& batch) {
  return layout_.join({{"vector", forward(batch, /*with_heads=*/false).embeddings}});
}

std::vector<std::string> Contrastive::terms() const {
  std::vector<std::string> terms;
  if (options_.alpha) terms = {"train/mlm_loss", "train/next_segment_loss"};
  if (contrastive_weight() == 0) return terms;
  terms.emplace_back("train/contrastive_loss");
  if (learns_scale()) terms.emplace_back("train/temperature");
  return terms;
}

TextSlots Contrastive::slots_of(std::span<const std::int64_t> rows) const {
  if (!options_.pairs) return TextSlots(std::ssize(rows));
  return {*options_.pairs, rows, known_ ? &*known_ : nullptr};
}

// The vectors, their gradient, and a block of logits with its softmax.
std::int64_t Contrastive::global_batch_bytes(std::span<const std::int64_t> rows) const {
  if (options_.negatives == Negatives::local || contrastive_weight() == 0) return 0;
  const std::int64_t samples = std::ssize(rows);
  std::int64_t slots = 0;
  for (const std::int64_t row : rows) slots += options_.pairs ? std::ssize(options_.pairs->texts(row)) : 2;
  const bool is_graded = options_.pairs && options_.pairs->is_graded();
  const std::int64_t logits = is_graded ? 0 : std::min(similarity_block, samples * (slots - samples));
  return 2 * (slots * model_->size() + logits) * std::int64_t{sizeof(float)};
}

LossPart Contrastive::add_contrast(Passes& passes, const TextSlots& texts, const at::Tensor& vectors,
                                   std::span<const std::int64_t> samples, double weight,
                                   const at::Tensor& slopes) const {
  LossPart part =
      contrast({texts, vectors, scale_like(vectors), options_.both_directions, weight}, samples, slopes);
  add_term(passes, "train/contrastive_loss", part.loss, contrastive_weight());
  return part;
}

at::Tensor Contrastive::pretraining_loss(Passes& passes, const Batch& batch,
                                         const EmbedderOutput& output) const {
  if (!options_.alpha) return at::zeros({}, output.embeddings.options());
  const double alpha = *options_.alpha;
  const ContrastiveBatch& inputs = inputs_of(batch);
  const Step& step = passes.training();
  at::Tensor loss =
      at::cross_entropy_loss(output.next_segment.to(at::kFloat), inputs.is_foreign, {}, at::Reduction::Sum)
          .div(step.samples * (alpha < 1 ? 2 : 1));
  add_term(passes, "train/next_segment_loss", loss, alpha);
  if (inputs.rows.masked.numel() > 0) {
    const at::Tensor masked = output.masked.losses.sum().div(step.weight);
    add_term(passes, "train/mlm_loss", masked, alpha);
    loss = loss.add(masked);
  }
  return loss.mul(alpha);
}

at::Tensor Contrastive::follow_slopes(const EmbedderOutput& output, const at::Tensor& slopes,
                                      const LossPart& part) const {
  at::Tensor sum = output.embeddings.mul(slopes).sum();
  if (learns_scale()) sum = sum.add(temperature().mul(part.scale_slope));
  return sum.mul(contrastive_weight());
}

void Contrastive::run(Passes& passes) {
  const bool contrasts = contrastive_weight() > 0;
  if (contrasts && options_.negatives == Negatives::global) {
    run_over_global_batch(passes);
  } else {
    run_within_micro_batches(passes);
  }
  if (contrasts && learns_scale()) passes.add_once("train/temperature", temperature());
}

void Contrastive::run_within_micro_batches(Passes& passes) const {
  const Step& step = passes.training();
  for (const MicroBatch& micro : step.micro_batches) {
    const auto loss = [&] {
      const EmbedderOutput output = forward(micro.batch, /*with_heads=*/true);
      at::Tensor pretraining = pretraining_loss(passes, micro.batch, output);
      if (contrastive_weight() == 0) return pretraining;
      const TextSlots texts = slots_of(micro.rows);
      std::vector<std::int64_t> samples(micro.rows.size());
      std::iota(samples.begin(), samples.end(), 0);
      const at::Tensor slots = slots_in(texts, micro.batch, samples);
      const at::Tensor own = output.embeddings.detach();
      const at::Tensor slopes = own.new_zeros(own.sizes());
      const double share = static_cast<double>(samples.size()) / static_cast<double>(step.samples);
      const LossPart part =
          add_contrast(passes, texts, slopes.index_copy(0, slots, own), samples, share, slopes);
      return pretraining.add(follow_slopes(output, slopes.index_select(0, slots), part));
    };
    passes.backward(micro, loss, &micro == &step.micro_batches.back());
  }
}

// All ranks share their vectors, and then the gradient that their own samples' losses give to all vectors.
// That flows back through each micro-batch, which is computed again, with the same dropout, unless it is the
// rank's only one.
void Contrastive::run_over_global_batch(Passes& passes) const {
  const Step& step = passes.training();
  const TextSlots texts = slots_of(step.rows);
  const std::vector<at::Tensor> reserved = passes.reserve({2, texts.size(), model_->size()}).unbind();
  const at::Tensor& vectors = reserved[0];
  const at::Tensor& slopes = reserved[1];

  const bool keeps_graph = step.micro_batches.size() == 1;
  // Without the heads the last block has fewer queries, to which flash attention would give other masks.
  const bool with_heads = keeps_graph || execution_.kernels->uses_flash_attention(execution_.product_type);
  EmbedderOutput output;
  passes.sum(vectors, [&] {
    const at::AutoGradMode records(keeps_graph);
    for (const MicroBatch& micro : step.micro_batches) {
      activity::tick();
      output = forward(micro.batch, with_heads);
      vectors.index_copy_(0, slots_in(texts, micro.batch, micro.places), output.embeddings.detach());
    }
  });
  std::vector<LossPart> parts;
  passes.sum(slopes, [&] {
    for (const MicroBatch& micro : step.micro_batches)
      parts.push_back(add_contrast(passes, texts, vectors, micro.places, 1, slopes));
  });

  for (std::size_t index = 0; const MicroBatch& micro : step.micro_batches) {
    const auto loss = [&] {
      if (!keeps_graph) output = forward(micro.batch, /*with_heads=*/true);
      const at::Tensor own = slopes.index_select(0, slots_in(texts, micro.batch, micro.places));
      return pretraining_loss(passes, micro.batch, output).add(follow_slopes(output, own, parts[index]));
    };
    passes.backward(micro, loss, &micro == &step.micro_batches.back());
    ++index;
  }
}

}  // namespace lockstep
