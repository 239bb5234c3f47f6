#include <cmath>
#include <numeric>

#include "common/rounding.hpp"
#include "worker/ops/autograd.hpp"
#include "worker/ops/blockwise_attention.hpp"
#include "worker/ops/cuda/attention.hpp"
#include "worker/ops/cuda/launches.hpp"
#include "worker/ops/fused/tensors.hpp"
#include "worker/ops/upload.hpp"

// Padded tensors are [samples * key-value heads, rows, head size]. The query heads that share a key-value
// head follow each other along the rows, so keys and values are not repeated.
namespace lockstep::cuda {
namespace {

/// Samples up to this length are padded together. Longer ones share a group with those over half as long.
constexpr std::int64_t short_sample = 64;

constexpr std::int64_t round_to_packs(std::int64_t count) { return round_up(count, 8); }

/// Positions in each sample of a group.
struct Positions {
  std::int64_t first;
  std::int64_t count;
};

/// Samples that are padded to one length.
struct SampleGroup {
  at::Tensor query_extents, key_extents;  ///< as in SampleRows
  std::int64_t queries, keys;             ///< the padded numbers
  std::int64_t tile_queries;              ///< whose scores exist at once
};

std::vector<SampleGroup> group_by_length(const AttentionCall& call, std::int64_t most_scores) {
  const AttentionLayout& layout = call.layout;
  const auto keys_of = [&](std::size_t i) { return layout.key_offsets[i + 1] - layout.key_offsets[i]; };
  const auto queries_of = [&](std::size_t i) {
    return layout.query_offsets[i + 1] - layout.query_offsets[i];
  };
  std::vector<std::size_t> order(layout.key_offsets.size() - 1);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, keys_of);
  std::vector<std::int64_t> extents;
  for (const std::size_t i : order) extents.insert(extents.end(), {layout.query_offsets[i], queries_of(i)});
  for (const std::size_t i : order) extents.insert(extents.end(), {layout.key_offsets[i], keys_of(i)});
  const at::Tensor sent = upload(extents, call.query.device()).view({2, -1, 2});

  std::vector<SampleGroup> groups;
  for (std::int64_t first = 0, end = 0; first < std::ssize(order); first = end) {
    const std::int64_t keys = round_to_packs(keys_of(order[first]));
    std::int64_t queries = queries_of(order[first]);
    for (end = first + 1; end < std::ssize(order); ++end) {
      const std::int64_t more = std::max(queries, queries_of(order[end]));
      const bool is_alike = keys <= short_sample || 2 * keys_of(order[end]) > keys_of(order[first]);
      if (!is_alike || (end + 1 - first) * layout.heads * more * keys > most_scores) break;
      queries = more;
    }
    const std::int64_t fitting = most_scores / ((end - first) * layout.heads * keys);
    groups.push_back({sent[0].slice(0, first, end), sent[1].slice(0, first, end), queries, keys,
                      std::clamp<std::int64_t>(fitting, 1, queries)});
  }
  return groups;
}

/// One call, kept from forward to backward.
class PaddedCall {
 public:
  PaddedCall(AttentionCall call, std::int64_t most_scores)
      : call_(std::move(call)),
        groups_(group_by_length(call_, most_scores)),
        slopes_(call_.slopes.empty() ? at::Tensor() : upload(call_.slopes, call_.query.device())),
        scale_(static_cast<float>(1 / std::sqrt(call_.head_size()))) {}

  at::Tensor forward() const {
    at::Tensor output = call_.query.new_empty(call_.query.sizes());
    const Tensors halves = call_.key_value.chunk(2, 1);
    for (const SampleGroup& group : groups_) {
      const at::Tensor keys = pad(halves[0], group.key_extents, {0, group.keys});
      const at::Tensor values = pad(halves[1], group.key_extents, {0, group.keys});
      for_each_tile(group, [&](Positions asking, Positions seen) {
        const at::Tensor scores =
            pad(call_.query, group.query_extents, asking, scale_).bmm(part(keys, seen).mT());
        weigh(group, asking, seen, scores, {});
        unpad(scores.bmm(part(values, seen)), output, group.query_extents, asking);
      });
    }
    return output;
  }

  Tensors operator()(const at::Tensor& gradient) const {
    Tensors results{
        call_.query.new_empty(call_.query.sizes()), call_.query.new_empty(call_.key_value.sizes()), {}};
    if (const at::Tensor& bias = call_.layout.bias; bias.defined()) results[2] = bias.new_zeros(bias.sizes());
    const at::Tensor incoming = gradient.contiguous();
    for (const SampleGroup& group : groups_)
      differentiate(group, incoming, results[0], results[1].chunk(2, 1), results[2]);
    return results;
  }

 private:
  void differentiate(const SampleGroup& group, const at::Tensor& gradient, const at::Tensor& of_query,
                     const Tensors& of_halves, const at::Tensor& of_bias) const {
    const Positions all{0, group.keys};
    const Tensors halves = call_.key_value.chunk(2, 1);
    const at::Tensor keys = pad(halves[0], group.key_extents, all);
    const at::Tensor values = pad(halves[1], group.key_extents, all);
    Tensors totals(2);
    const auto add = [&](at::Tensor& total, Positions seen, const at::Tensor& more) {
      if (group.tile_queries == group.queries && seen.count == all.count) {
        total = more;
        return;
      }
      if (!total.defined()) total = keys.new_zeros(keys.sizes(), at::kFloat);
      part(total, seen).add_(more);
    };
    for_each_tile(group, [&](Positions asking, Positions seen) {
      const at::Tensor queries = pad(call_.query, group.query_extents, asking, scale_);
      const at::Tensor incoming = pad(gradient, group.query_extents, asking);
      const at::Tensor weights = queries.bmm(part(keys, seen).mT());
      const at::Tensor of_scores = incoming.bmm(part(values, seen).mT());
      weigh(group, asking, seen, weights, of_scores);
      if (of_bias.defined()) {
        AttentionCall::add_to_bias(of_bias, by_head(of_scores, asking).sum(0, /*keepdim=*/false, at::kFloat),
                                   asking.first, seen.first);
      }
      unpad(of_scores.bmm(part(keys, seen)), of_query, group.query_extents, asking, scale_);
      add(totals[0], seen, of_scores.mT().bmm(queries));
      add(totals[1], seen, weights.mT().bmm(incoming));
    });
    for (const int half : {0, 1})
      unpad(totals[half].to(keys.dtype()), of_halves[half], group.key_extents, all);
  }

  /// Calls `work(asking, seen)` for each run of queries, with a run of keys that has all that they see.
  template <typename Work>
  void for_each_tile(const SampleGroup& group, const Work& work) const {
    const AttentionMask& mask = call_.layout.mask;
    for (std::int64_t first = 0; first < group.queries; first += group.tile_queries) {
      const std::int64_t count = std::min(group.tile_queries, group.queries - first);
      const std::int64_t first_key = mask.first_key(first) / 8 * 8;
      work(Positions{first, count},
           Positions{first_key, round_to_packs(mask.end_key(first + count - 1, group.keys)) - first_key});
    }
  }

  static at::Tensor part(const at::Tensor& padded, Positions positions) {
    return padded.narrow(1, positions.first, positions.count);
  }

  /// [samples, heads, queries, keys].
  at::Tensor by_head(const at::Tensor& scores, Positions asking) const {
    return scores.view({-1, call_.layout.heads, asking.count, scores.size(2)});
  }

  static SampleRows rows_of(const at::Tensor& extents, Positions positions) {
    return {fused::span_of<std::int64_t>(extents), positions.first, positions.count};
  }

  AnySpan span(const at::Tensor& tensor) const { return fused::any_span(tensor, call_.query.scalar_type()); }
  Element type() const { return fused::element_of(call_.query.scalar_type()); }

  HeadCopy copy_of(const at::Tensor& packed, const at::Tensor& padded, const SampleRows& rows, float factor,
                   bool pads) const {
    const std::int64_t size = call_.head_size();
    return {type(), pads,  span(packed), packed.stride(0), span(padded), rows, packed.size(1) / size,
            size,   factor};
  }

  at::Tensor pad(const at::Tensor& packed, const at::Tensor& extents, Positions positions,
                 float factor = 1) const {
    const std::int64_t size = call_.head_size();
    const std::int64_t shared = call_.layout.heads / call_.group();
    at::Tensor padded =
        packed.new_empty({extents.size(0) * shared, packed.size(1) / size / shared * positions.count, size});
    launch(copy_of(packed, padded, rows_of(extents, positions), factor, /*pads=*/true));
    return padded;
  }

  void unpad(const at::Tensor& padded, const at::Tensor& packed, const at::Tensor& extents,
             Positions positions, float factor = 1) const {
    launch(copy_of(packed, padded.contiguous(), rows_of(extents, positions), factor, /*pads=*/false));
  }

  void weigh(const SampleGroup& group, Positions asking, Positions seen, const at::Tensor& scores,
             const at::Tensor& gradients) const {
    TORCH_CHECK(scores.is_contiguous() && (!gradients.defined() || gradients.is_contiguous()),
                "a product's result is not contiguous");
    if (call_.layout.bias.defined())
      by_head(scores, asking).add_(call_.bias_between(asking.first, asking.count, seen.first, seen.count));
    launch(AttentionWeights{type(), span(scores), span(gradients), rows_of(group.query_extents, asking),
                            rows_of(group.key_extents, seen), call_.layout.heads, call_.layout.mask,
                            fused::span_of(slopes_), fused::mask_of(call_.dropout, call_.dropout_keys)});
  }

  AttentionCall call_;
  std::vector<SampleGroup> groups_;
  at::Tensor slopes_;
  float scale_;
};

}  // namespace

at::Tensor padded_attention(const at::Tensor& query, const at::Tensor& key_value,
                            const AttentionLayout& layout, const Dropout& dropout, const Pass& pass,
                            std::int64_t most_scores) {
  const PaddedCall call({query, key_value, layout, dropout, pass}, most_scores);
  return with_backward({query, key_value, layout.bias}, [&] { return call.forward(); }, call);
}

}  // namespace lockstep::cuda
