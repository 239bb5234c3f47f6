#include <cmath>

#include <ATen/ops/empty_like.h>
#include <ATen/ops/zeros_like.h>

#include "worker/ops/attention_backend.hpp"

namespace lockstep {
namespace {

constexpr std::int64_t block_rows = 128;

/// Some queries of one sample, against all its keys. The views are [heads, rows, head size].
class Block {
 public:
  Block(const AttentionCall& call, std::size_t sample, std::int64_t first)
      : call_(call),
        first_(first),
        rows_(std::min(block_rows, call.layout.query_offsets[sample + 1] - first)),
        first_key_(call.layout.key_offsets[sample]),
        keys_(call.layout.key_offsets[sample + 1] - first_key_) {}

  at::Tensor queries(const at::Tensor& packed) const {
    return packed.narrow(0, first_, rows_).view({rows_, call_.layout.heads, -1}).transpose(0, 1);
  }
  at::Tensor keys(const at::Tensor& packed) const { return half(packed, 0); }
  at::Tensor values(const at::Tensor& packed) const { return half(packed, 1); }
  double scale() const { return 1 / std::sqrt(static_cast<double>(call_.head_size())); }

  /// [heads, rows, keys], before dropout.
  at::Tensor weights() const {
    return queries(call_.query).bmm(keys(call_.key_value).mT()).mul_(scale()).softmax(-1);
  }

  at::Tensor drop(const at::Tensor& weights) const {
    if (!call_.dropout_keys.defined()) return weights;
    const at::Tensor factors = dropout_factors(call_.dropout, call_.dropout_keys.narrow(0, first_, rows_),
                                               call_.layout.heads * keys_);
    return weights.mul(factors.view({rows_, -1, keys_}).transpose(0, 1).to(weights.dtype()));
  }

 private:
  at::Tensor half(const at::Tensor& packed, std::int64_t which) const {
    return packed.narrow(0, first_key_, keys_)
        .view({keys_, 2, call_.layout.heads, -1})
        .select(1, which)
        .transpose(0, 1);
  }

  const AttentionCall& call_;
  std::int64_t first_, rows_, first_key_, keys_;
};

std::vector<Block> blocks_of(const AttentionCall& call) {
  const std::vector<std::int64_t>& offsets = call.layout.query_offsets;
  std::vector<Block> blocks;
  for (std::size_t sample = 0; sample + 1 < offsets.size(); ++sample) {
    for (std::int64_t first = offsets[sample]; first < offsets[sample + 1]; first += block_rows) {
      blocks.emplace_back(call, sample, first);
    }
  }
  return blocks;
}

}  // namespace

at::Tensor reference_attention_forward(const AttentionCall& call) {
  at::Tensor output = at::empty_like(call.query);
  for (const Block& block : blocks_of(call)) {
    block.queries(output).copy_(block.drop(block.weights()).bmm(block.values(call.key_value)));
  }
  return output;
}

std::vector<at::Tensor> reference_attention_backward(const AttentionCall& call, const at::Tensor& gradient) {
  const at::Tensor query_gradient = at::empty_like(call.query);
  const at::Tensor key_value_gradient = at::zeros_like(call.key_value);
  for (const Block& block : blocks_of(call)) {
    const at::Tensor weights = block.weights();
    const at::Tensor incoming = block.queries(gradient);
    const at::Tensor weight_gradient = block.drop(incoming.bmm(block.values(call.key_value).mT()));
    const at::Tensor mean = weight_gradient.mul(weights).sum(-1, /*keepdim=*/true);
    const at::Tensor score_gradient = weight_gradient.sub(mean).mul_(weights).mul_(block.scale());
    block.queries(query_gradient).copy_(score_gradient.bmm(block.keys(call.key_value)));
    block.keys(key_value_gradient).add_(score_gradient.mT().bmm(block.queries(call.query)));
    block.values(key_value_gradient).add_(block.drop(weights).mT().bmm(incoming));
  }
  return {query_gradient, key_value_gradient};
}

}  // namespace lockstep
