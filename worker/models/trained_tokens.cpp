#include "worker/models/trained_tokens.hpp"

#include <ATen/core/grad_mode.h>

#include "worker/ops/upload.hpp"

namespace lockstep {

void TrainedTokens::write_to_table() const { table.set_rows(upload(ids, rows.device()), rows.detach()); }

void TrainedTokens::read_from_table() const { rows.detach().copy_(table.lookup(upload(ids, rows.device()))); }

at::Tensor TrainedTokens::track(const at::Tensor& embedded, const at::Tensor& tokens,
                                std::optional<std::int64_t> padding_row) const {
  if (!at::GradMode::is_enabled()) return embedded;
  const at::Tensor learning = tokens.masked_fill(tokens.eq(padding_row.value_or(-1)), -1);
  const at::Tensor uses = learning.unsqueeze(1).eq(upload(ids, rows.device())).to(at::kFloat);
  return embedded.add(uses.mm(rows.sub(rows.detach())));
}

TokenScores TrainedTokens::score(const at::Tensor& hidden, const at::Tensor& targets,
                                 const Pass& pass) const {
  write_to_table();
  TokenScores scores = vocabulary_loss(hidden, table, {}, targets, pass);
  if (!scores.losses.requires_grad()) return scores;
  // Backward computes the logits again, and a twin model may have put its own rows into the table meanwhile.
  scores.losses.register_hook([*this](const at::Tensor& /*gradient*/) { write_to_table(); });

  // A token's probability is e^(its logit - the target's logit - the loss).
  const at::Tensor own_ids = upload(ids, rows.device());
  const at::Tensor x = hidden.detach().to(at::kFloat);
  at::Tensor ahead = x.mm(rows.detach().t()).sub_(x.mul(table.lookup(targets)).sum(1, /*keepdim=*/true));
  const at::Tensor probabilities = ahead.sub_(scores.losses.detach().unsqueeze(1)).clamp_max_(0).exp_();
  const at::Tensor slopes = probabilities.sub_(targets.unsqueeze(1).eq(own_ids).to(at::kFloat));
  scores.losses = scores.losses.add(x.mm(rows.sub(rows.detach()).t()).mul(slopes).sum(1));
  return scores;
}

}  // namespace lockstep
