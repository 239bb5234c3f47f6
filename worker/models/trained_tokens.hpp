#pragma once

#include <optional>
#include <vector>

#include "worker/ops/vocabulary_loss.hpp"

namespace lockstep {

/// Some rows of a frozen embedding table or decoder that LoRA trains, as PEFT's trainable tokens. They are a
/// small parameter of their own, which is copied into the table before that is used. Their gradient comes
/// from a term whose value is zero, so the table needs neither a gradient nor optimizer state.
struct TrainedTokens {
  std::string module;
  Weight table;  ///< [vocabulary, hidden]
  std::vector<std::int64_t> ids;
  at::Tensor rows;  ///< [ids, hidden]

  void write_to_table() const;
  void read_from_table() const;

  /// Gives these rows their gradients from `embedded`, a sum that has the table's rows for `tokens`.
  at::Tensor track(const at::Tensor& embedded, const at::Tensor& tokens,
                   std::optional<std::int64_t> padding_row) const;
  /// vocabulary_loss() on the table, without a bias, and with gradients for these rows.
  TokenScores score(const at::Tensor& hidden, const at::Tensor& targets, const Pass& pass) const;
};

}  // namespace lockstep
