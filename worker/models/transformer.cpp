#include "worker/models/transformer.hpp"

#include "worker/ops/autograd.hpp"

namespace lockstep {
namespace {

/// RoBERTa counts from pad_id + 1, passing over any pad token in the text, which itself gets pad_id.
at::Tensor positions_after_pad(const PackedTokens& tokens, std::int64_t pad_id) {
  const at::Tensor counts = tokens.ids.ne(pad_id).to(at::kLong);
  const at::Tensor running = counts.cumsum(0);
  const at::Tensor sample = tokens.positions.eq(0).cumsum(0).sub(1);
  const at::Tensor before_sample = running.sub(counts).index_select(0, tokens.first_tokens);
  return running.sub(before_sample.index_select(0, sample)).mul(counts).add(pad_id);
}

}  // namespace

Transformer::Transformer(LayerFactory& factory) : architecture_(factory.architecture()) {
  const Architecture& a = architecture_;
  const WeightNames& names = a.names;
  words_ =
      factory.table(names.prefix + names.words, a.vocab_size, factory.normal({}, a.pad_id), Role::vocabulary,
                    a.ties_decoder ? std::vector{names.decoder + ".weight"} : std::vector<std::string>{});
  words_.trained = factory.train_tokens(names.prefix + names.words, words_.table);
  if (!names.positions.empty()) {
    positions_ = factory.table(names.prefix + names.positions, a.positions,
                               a.sinusoid_positions
                                   ? Init{.kind = Init::Kind::sinusoid}
                                   : factory.normal({}, a.positions_follow_pad ? a.pad_id : std::nullopt));
  }
  if (!names.token_types.empty())
    token_types_ = factory.table(names.prefix + names.token_types, a.token_types, factory.normal());
  if (!names.embedding_norm.empty()) embedding_norm_ = factory.norm(names.prefix + names.embedding_norm);
  if (!names.relative_positions.empty()) relative_positions_.emplace(factory);
  embedding_dropout_ = factory.dropout(a.embedding_dropout);
  for (std::int64_t layer = 0; layer < a.layers; ++layer) blocks_.emplace_back(factory, layer);
  factory.leave_blocks();
  if (!names.final_norm.empty()) final_norm_ = factory.norm(names.prefix + names.final_norm);
}

at::Tensor Transformer::forward(const PackedTokens& tokens, const ReadRows& read, const Execution& execution,
                                const CacheUse* cache) const {
  BlockContext context{tokens, {}, execution, relative_positions_ ? &*relative_positions_ : nullptr, cache};
  for (const Rotary& rotary : architecture_.rotaries) {
    context.rotations.push_back(
        rotation(tokens.positions, architecture_.frequencies_of(rotary), rotary.factor));
    context.rotations.back().unturned = architecture_.head_size - 2 * std::ssize(rotary.frequencies);
  }

  // A block that is computed again keeps only the stream.
  const auto wants_operand = [&](std::size_t block) {
    return !execution.recomputes_blocks && block < blocks_.size() && blocks_[block].reads_operand();
  };
  const Pass all = pass_over(tokens, {}, execution);
  Hidden x = all.kernels->residual_norm({.x = {embedding_norm_(embed(tokens, all), all)},
                                         .dropout = embedding_dropout_,
                                         .makes_operand = wants_operand(0)},
                                        all);
  for (std::size_t next = 1; const Block& block : blocks_) {
    const ReadRows rows = next == blocks_.size() ? read : ReadRows{};
    const bool makes_operand = wants_operand(next++);
    if (execution.recomputes_blocks) {
      Tensors parameters = block.parameters();
      if (relative_positions_) parameters.push_back(relative_positions_->parameter());
      x = {recompute_in_backward(x.stream, parameters, [&block, context, rows](const at::Tensor& input) {
        return block.forward({input}, context, rows, /*makes_operand=*/false).stream;
      })};
    } else {
      x = block.forward(x, context, rows, makes_operand);
    }
  }
  return final_norm_(x.stream, pass_over(tokens, read, execution));
}

at::Tensor Transformer::embed(const PackedTokens& tokens, const Pass& pass) const {
  const Architecture& a = architecture_;
  std::vector lookups{words_.rows(tokens.ids)};
  // A model with one token type takes pairs too, whatever ids its tokenizer gives the second text.
  if (token_types_) lookups.push_back(token_types_->rows(tokens.token_types.clamp_max(a.token_types - 1)));
  if (positions_) {
    lookups.push_back(
        positions_->rows(a.positions_follow_pad ? positions_after_pad(tokens, *a.pad_id) : tokens.positions));
  }
  if (words_.trained) words_.trained->write_to_table();
  at::Tensor sum = embedding(lookups, pass);
  if (words_.trained) sum = words_.trained->track(sum, tokens.ids, words_.padding_row);
  return a.embedding_scale == 1 ? sum : sum.mul(a.embedding_scale);
}

}  // namespace lockstep
