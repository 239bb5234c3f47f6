#include "worker/models/embedder.hpp"

#include <ATen/ops/cat.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/silu.h>

#include "common/errors.hpp"
#include "worker/models/token_pooling.hpp"

namespace lockstep {
namespace {

constexpr double starencoder_temperature = 1.0725;

PeftHead peft_head(const Architecture& architecture, const EmbedderExtras& extras) {
  if (!extras.pretraining_heads)
    return {.task_type = "FEATURE_EXTRACTION", .modules = {"contrastive"}, .is_bare_body = true};
  return {.modules = {"contrastive", architecture.names.pooler, architecture.names.next_segment},
          .scores_vocabulary = true};
}

at::Tensor divide_by_norm(const at::Tensor& x, double least_norm) {
  return x.div(at::linalg_vector_norm(x, 2, at::IntArrayRef{1}, /*keepdim=*/true).clamp_min(least_norm));
}

at::Tensor activate_dense(const at::Tensor& x, DenseActivation activation) {
  switch (activation) {
    case DenseActivation::identity:
      return x;
    case DenseActivation::tanh:
      return x.tanh();
    case DenseActivation::relu:
      return x.relu();
    case DenseActivation::leaky_relu:
      return at::leaky_relu(x);
    case DenseActivation::gelu:
      return at::gelu(x);
    case DenseActivation::silu:
      return at::silu(x);
    case DenseActivation::sigmoid:
      return x.sigmoid();
  }
  throw Failure("a Dense module has an unknown activation");
}

}  // namespace

at::Tensor normalise_rows(const at::Tensor& x) { return divide_by_norm(x, 1e-12); }

Embedder::Embedder(const Architecture& architecture, EmbeddingModules modules, const EmbedderExtras& extras)
    : Model(architecture, peft_head(architecture, extras)),
      modules_(std::move(modules)),
      size_(architecture.hidden_size * std::ssize(modules_.pooling)) {
  if (extras.pretraining_heads) {
    heads_ = PretrainingHeads{{factory_, body_},
                              {factory_, {.dense = architecture.names.pooler}},
                              factory_.linear({architecture.names.next_segment}, architecture.hidden_size, 2,
                                              {.role = Role::head})};
  }
  for (const DenseModule& dense : modules_.dense) {
    if (dense.inputs != size_)
      throw InputError("the module {} takes {} values, but gets {}", dense.folder, dense.inputs, size_);
    const std::string name = pools_at_separator()
                                 ? fmt::format("contrastive.projection.{}", 2 * dense_.size())
                                 : fmt::format("contrastive.dense.{}", dense_.size());
    dense_.push_back(factory_.linear(
        {name}, size_, dense.outputs,
        {.bias = dense.bias, .role = dense.is_new ? Role::head : Role::body, .module_folder = dense.folder}));
    size_ = dense.outputs;
  }
  size_ = std::min(size_, modules_.dimensions.value_or(size_));
  if (!extras.temperature) return;
  const Init start{.value = pools_at_separator() ? starencoder_temperature : usual_scale};
  temperature_ = factory_.parameter({"contrastive.temperature"}, {1}, start, Role::head).values;
}

EmbedderOutput Embedder::forward(const PackedTokens& tokens, const EmbedderRows& rows,
                                 const Execution& execution) const {
  const TokenPooler pooler(tokens, rows.separators, rows.skipped);
  const Pass first = pass_over(tokens, {tokens.first_tokens}, execution);
  const at::Tensor only =
      modules_.pooling.size() == 1 ? pooler.only_token(modules_.pooling.front()) : at::Tensor();
  const bool has_heads = heads_ && rows.masked.defined();
  if (only.defined() && !has_heads)
    return {embed(body_.forward(tokens, {only, /*one_per_sample=*/true}, execution), first)};

  // The pooled tokens, the first ones and the masked ones.
  std::vector<at::Tensor> hidden;
  if (only.defined()) {
    const std::int64_t samples = only.size(0);
    hidden = body_.forward(tokens, {at::cat({only, tokens.first_tokens, rows.masked})}, execution)
                 .split_with_sizes({samples, samples, rows.masked.size(0)});
  } else {
    const at::Tensor all = body_.forward(tokens, {}, execution);
    hidden = {pooler.pool(all, modules_.pooling, *execution.kernels)};
    if (!has_heads) return {embed(hidden[0], first)};
    hidden.insert(hidden.end(), {all.index_select(0, tokens.first_tokens), all.index_select(0, rows.masked)});
  }
  const at::Tensor none = hidden[2].new_zeros({0});
  return {.embeddings = embed(hidden[0], first),
          .masked = rows.masked.size(0) == 0
                        ? TokenScores{none, none}
                        : heads_->vocabulary.score(hidden[2], rows.targets,
                                                   pass_over(tokens, {rows.masked}, execution)),
          .next_segment = heads_->next_segment(heads_->pooler(hidden[1], first), first).to(at::kFloat)};
}

at::Tensor Embedder::embed(const at::Tensor& pooled, const Pass& pass) const {
  at::Tensor x = pooled.to(at::kFloat);
  for (std::size_t index = 0; const DenseModule& dense : modules_.dense) {
    const at::Tensor output = dense_[index++](dense.normalises_input ? normalise_rows(x) : x, pass);
    x = activate_dense(output, dense.activation).to(at::kFloat);
  }
  if (modules_.normalises) x = pools_at_separator() ? divide_by_norm(x, 1) : normalise_rows(x);
  return x.narrow(1, 0, size_);
}

}  // namespace lockstep
