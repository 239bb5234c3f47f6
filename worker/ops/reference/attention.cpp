#include <cmath>
#include <limits>

#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>

#include "worker/ops/blockwise_attention.hpp"
#include "worker/ops/upload.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t block_rows = 128;

/// Some queries of one sample, against the run of its keys that they see. The views are [heads, rows, head
/// size].
class QueryBlock {
 public:
  QueryBlock(const AttentionCall& call, at::Tensor slopes, std::size_t sample, std::int64_t first)
      : call_(call),
        slopes_(std::move(slopes)),
        first_(first),
        rows_(std::min(block_rows, call.layout.query_offsets[sample + 1] - first)),
        position_(first - call.layout.query_offsets[sample]),
        sample_start_(call.layout.key_offsets[sample]),
        sample_keys_(call.layout.key_offsets[sample + 1] - sample_start_),
        first_key_(call.layout.mask.first_key(position_)),
        keys_(call.layout.mask.end_key(position_ + rows_ - 1, sample_keys_) - first_key_) {}

  at::Tensor queries(const at::Tensor& packed) const {
    return packed.narrow(0, first_, rows_).view({rows_, call_.layout.heads, -1}).transpose(0, 1);
  }
  at::Tensor keys(const at::Tensor& packed) const { return half(packed, 0); }
  at::Tensor values(const at::Tensor& packed) const { return half(packed, 1); }
  /// The call's, once for each query head.
  at::Tensor keys() const { return repeated(keys(call_.key_value)); }
  at::Tensor values() const { return repeated(values(call_.key_value)); }
  double scale() const { return 1 / std::sqrt(static_cast<double>(call_.head_size())); }

  /// [heads, rows, keys], before dropout.
  at::Tensor weights() const {
    const at::Tensor scores = queries(call_.query).bmm(keys().mT()).mul_(scale());
    const AttentionMask& mask = call_.layout.mask;
    if (mask.is_position_free()) return scores.softmax(-1);
    if (mask.has_bias) scores.add_(call_.bias_between(position_, rows_, first_key_, keys_));
    constexpr float hidden = -std::numeric_limits<float>::infinity();
    const at::Tensor ahead = range(first_key_, keys_).sub(range(position_, rows_).unsqueeze(1));
    if (mask.alibi) scores.addcmul_(slopes_, ahead.abs().to(scores.dtype()), -1);
    if (mask.causal) scores.masked_fill_(ahead.gt(0), hidden);
    if (mask.window >= 0) scores.masked_fill_(ahead.abs().gt(mask.window), hidden);
    return scores.softmax(-1);
  }

  void add_to_bias(const at::Tensor& total, const at::Tensor& of_scores) const {
    if (total.defined()) AttentionCall::add_to_bias(total, of_scores, position_, first_key_);
  }

  /// What dropout multiplies the weights by.
  at::Tensor factors() const {
    if (!call_.dropout_keys.defined()) return {};
    const at::Tensor columns =
        range(0, call_.layout.heads).mul_(sample_keys_).unsqueeze(1).add(range(first_key_, keys_));
    return dropout_factors(call_.dropout, call_.dropout_keys.narrow(0, first_, rows_), columns.flatten())
        .view({rows_, -1, keys_})
        .transpose(0, 1)
        .to(call_.query.dtype());
  }

 private:
  at::Tensor half(const at::Tensor& packed, std::int64_t which) const {
    return packed.narrow(0, sample_start_ + first_key_, keys_)
        .view({keys_, 2, -1, call_.head_size()})
        .select(1, which)
        .transpose(0, 1);
  }
  at::Tensor repeated(const at::Tensor& heads) const {
    return call_.group() == 1 ? heads : heads.repeat_interleave(call_.group(), 0);
  }
  at::Tensor range(std::int64_t first, std::int64_t count) const {
    return at::arange(first, first + count, call_.query.options().dtype(at::kLong));
  }

  const AttentionCall& call_;
  at::Tensor slopes_;  ///< [heads, 1, 1]
  std::int64_t first_, rows_, position_, sample_start_, sample_keys_, first_key_, keys_;
};

at::Tensor masked(const at::Tensor& weights, const at::Tensor& factors) {
  return factors.defined() ? weights.mul(factors) : weights;
}

std::vector<QueryBlock> blocks_of(const AttentionCall& call) {
  const std::vector<std::int64_t>& offsets = call.layout.query_offsets;
  const at::Tensor slopes =
      call.slopes.empty() ? at::Tensor() : upload(call.slopes, call.query.device()).view({-1, 1, 1});
  std::vector<QueryBlock> blocks;
  for (std::size_t sample = 0; sample + 1 < offsets.size(); ++sample) {
    for (std::int64_t first = offsets[sample]; first < offsets[sample + 1]; first += block_rows) {
      blocks.emplace_back(call, slopes, sample, first);
    }
  }
  return blocks;
}

at::Tensor reference_attention_forward(const AttentionCall& call) {
  at::Tensor output = at::empty_like(call.query);
  for (const QueryBlock& block : blocks_of(call)) {
    block.queries(output).copy_(masked(block.weights(), block.factors()).bmm(block.values()));
  }
  return output;
}

std::vector<at::Tensor> reference_attention_backward(const AttentionCall& call, const at::Tensor& gradient) {
  const at::Tensor query_gradient = at::empty_like(call.query);
  const at::Tensor key_value_gradient =
      call.query.new_zeros({call.key_value.size(0), 2 * call.query.size(1)});
  const at::Tensor& bias = call.layout.bias;
  const at::Tensor bias_gradient = bias.defined() ? bias.new_zeros(bias.sizes()) : at::Tensor();
  for (const QueryBlock& block : blocks_of(call)) {
    const at::Tensor weights = block.weights();
    const at::Tensor factors = block.factors();
    const at::Tensor incoming = block.queries(gradient);
    const at::Tensor weight_gradient = masked(incoming.bmm(block.values().mT()), factors);
    const at::Tensor mean = weight_gradient.mul(weights).sum(-1, /*keepdim=*/true);
    const at::Tensor score_gradient = weight_gradient.sub(mean).mul_(weights);
    block.add_to_bias(bias_gradient, score_gradient);
    score_gradient.mul_(block.scale());
    block.queries(query_gradient).copy_(score_gradient.bmm(block.keys()));
    block.keys(key_value_gradient).add_(score_gradient.mT().bmm(block.queries(call.query)));
    block.values(key_value_gradient).add_(masked(weights, factors).mT().bmm(incoming));
  }
  return {query_gradient, key_value_gradient, bias_gradient};
}

}  // namespace

at::Tensor Kernels::attention(const at::Tensor& query, const at::Tensor& key_value,
                              const AttentionLayout& layout, const Dropout& dropout, const Pass& pass) const {
  return BlockwiseAttention{reference_attention_forward, reference_attention_backward}(query, key_value,
                                                                                       layout, dropout, pass);
}

}  // namespace lockstep
