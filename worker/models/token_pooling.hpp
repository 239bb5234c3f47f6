#pragma once

#include <span>

#include "worker/models/embedding_modules.hpp"
#include "worker/ops/kernels.hpp"
#include "worker/ops/packed_tokens.hpp"

namespace lockstep {

/// Makes one vector of each sample's tokens. It keeps references to its arguments, which are as in
/// EmbedderRows.
class TokenPooler {
 public:
  TokenPooler(const PackedTokens& tokens, const std::vector<std::int64_t>& separators,
              const std::vector<std::int64_t>& skipped)
      : tokens_(tokens), separators_(separators), skipped_(skipped) {}

  /// [samples]: the index of the one token that this mode reads. Undefined if it reads more.
  at::Tensor only_token(TokenPooling mode) const;
  /// From [tokens, hidden] to [samples, modes x hidden].
  at::Tensor pool(const at::Tensor& hidden, std::span<const TokenPooling> modes,
                  const Kernels& kernels) const;

 private:
  std::size_t samples() const { return tokens_.offsets.size() - 1; }
  std::int64_t length(std::size_t sample) const {
    return tokens_.offsets[sample + 1] - tokens_.offsets[sample];
  }
  std::int64_t skipped(std::size_t sample) const { return skipped_.empty() ? 0 : skipped_[sample]; }
  at::Tensor reduce(const at::Tensor& hidden, Reduction reduction, const Kernels& kernels) const;
  at::Tensor pool_once(const at::Tensor& hidden, TokenPooling mode, const Kernels& kernels) const;

  const PackedTokens& tokens_;
  const std::vector<std::int64_t>& separators_;
  const std::vector<std::int64_t>& skipped_;
};

}  // namespace lockstep
