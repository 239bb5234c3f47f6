#include "worker/models/embedder.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linalg_vector_norm.h>

#include "common/errors.hpp"

namespace lockstep {
namespace {

constexpr double first_temperature = 1.0725;
constexpr double projection_slope = 0.01;

PeftHead peft_head(const Architecture& architecture, const EmbedderOptions& options) {
  if (!options.pretraining_heads)
    return {.task_type = "FEATURE_EXTRACTION", .modules = {"contrastive"}, .is_bare_body = true};
  return {.modules = {"contrastive", architecture.names.pooler, architecture.names.next_segment},
          .scores_vocabulary = true};
}

}  // namespace

Embedder::Embedder(const Architecture& architecture, const EmbedderOptions& options)
    : Model(architecture, peft_head(architecture, options)) {
  if (architecture.is_decoder)
    throw InputError("{} is a decoder, but embeddings need an encoder such as BERT", architecture.family);
  const std::int64_t hidden = architecture.hidden_size;
  const auto linear = [&](const std::string& module, std::int64_t out) {
    return factory_.linear({module}, hidden, out, {.role = Role::head});
  };
  if (options.pretraining_heads) {
    heads_ = PretrainingHeads{{factory_, body_},
                              {factory_, {.dense = architecture.names.pooler}},
                              linear(architecture.names.next_segment, 2)};
  }
  if (options.projection)
    projection_ = {linear("contrastive.projection.0", hidden), linear("contrastive.projection.2", hidden)};
  temperature_ =
      factory_.parameter({"contrastive.temperature"}, {1}, {.value = first_temperature}, Role::head).values;
}

EmbedderOutput Embedder::forward(const PackedTokens& tokens, const EmbedderRows& rows,
                                 const Execution& execution) const {
  const Pass pass = pass_over(tokens, {rows.embedded}, execution);
  if (!heads_ || !rows.masked.defined())
    return {embed(body_.forward(tokens, {rows.embedded, /*one_per_sample=*/true}, execution), pass)};

  const std::int64_t samples = rows.embedded.size(0);
  const std::vector<at::Tensor> hidden =
      body_.forward(tokens, {at::cat({rows.embedded, tokens.first_tokens, rows.masked})}, execution)
          .split_with_sizes({samples, samples, rows.masked.size(0)});
  const Pass first = pass_over(tokens, {tokens.first_tokens}, execution);
  const at::Tensor none = hidden[2].new_zeros({0});
  return {.embeddings = embed(hidden[0], pass),
          .masked = rows.masked.size(0) == 0
                        ? TokenScores{none, none}
                        : heads_->vocabulary.score(hidden[2], rows.targets,
                                                   pass_over(tokens, {rows.masked}, execution)),
          .next_segment = heads_->next_segment(heads_->pooler(hidden[1], first), first).to(at::kFloat)};
}

at::Tensor Embedder::embed(const at::Tensor& hidden, const Pass& pass) const {
  at::Tensor x = hidden;
  if (projection_)
    x = projection_->second(at::leaky_relu(projection_->first(x, pass), projection_slope), pass);
  x = x.to(at::kFloat);
  return x.div(at::linalg_vector_norm(x, 2, at::IntArrayRef{1}, /*keepdim=*/true).clamp_min(1));
}

}  // namespace lockstep
