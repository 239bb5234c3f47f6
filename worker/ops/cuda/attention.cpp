#include "worker/ops/cuda/attention.hpp"

#include <numeric>
#include <span>

#include <ATen/core/grad_mode.h>
#include <ATen/ops/_efficient_attention_forward.h>
#include <ATen/ops/_flash_attention_forward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>

#include "common/random.hpp"
#include "common/rounding.hpp"
#include "worker/ops/upload.hpp"

// LibTorch's packed kernels, which bring their own derivatives.
namespace lockstep::cuda {
namespace {

/// Flash attention takes memory and time for each absent place, so a longer gap ends a call.
constexpr std::int64_t longest_gap = 512;
/// How far flash attention moves the generator's offset for each head of each sequence.
constexpr std::int64_t offset_per_head = 32;

std::int64_t longest_of(std::span<const std::int64_t> offsets) {
  std::int64_t longest = 0;
  for (std::size_t i = 1; i < offsets.size(); ++i) longest = std::max(longest, offsets[i] - offsets[i - 1]);
  return longest;
}

/// A window that spans the longest sample hides nothing.
bool window_hides_keys(const AttentionLayout& layout) {
  return layout.mask.first_key(longest_of(layout.key_offsets) - 1) > 0;
}

/// The arguments of one call of a packed kernel. The first three are [rows, heads, head size].
struct PackedHeads {
  PackedHeads(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout)
      : queries(query.unflatten(1, {layout.heads, -1})),
        query_offsets(layout.device_query_offsets),
        key_offsets(layout.device_key_offsets),
        longest_query(longest_of(layout.query_offsets)),
        longest_key(longest_of(layout.key_offsets)) {
    const std::vector<at::Tensor> halves = key_value.unflatten(1, {2, -1, queries.size(2)}).unbind(1);
    keys = halves[0];
    values = halves[1];
    if (!query_offsets.defined()) query_offsets = at::arange(key_offsets.size(0), key_offsets.options());
  }

  /// Gives each query head a copy of its keys and values.
  void ungroup() {
    const std::int64_t group = queries.size(1) / keys.size(1);
    if (group == 1) return;
    for (at::Tensor* heads : {&keys, &values})
      *heads = heads->unsqueeze(2).expand({-1, -1, group, -1}).contiguous().flatten(1, 2);
  }

  at::Tensor queries, keys, values;
  at::Tensor query_offsets, key_offsets;
  std::int64_t longest_query, longest_key;
};

at::Tensor call_flash(const at::Tensor& query, const at::Tensor& key_value, const AttentionLayout& layout,
                      double dropout) {
  PackedHeads heads(query, key_value, layout);
  // For single queries of grouped heads, it switches to a layout that its derivative does not follow.
  if (heads.longest_query == 1) heads.ungroup();
  std::optional<std::int64_t> before;
  std::optional<std::int64_t> after;
  if (window_hides_keys(layout)) {
    before = layout.mask.window;
    after = layout.mask.causal ? 0 : layout.mask.window;
  }
  return std::get<0>(at::_flash_attention_forward(heads.queries, heads.keys, heads.values,
                                                  heads.query_offsets, heads.key_offsets, heads.longest_query,
                                                  heads.longest_key, dropout, layout.mask.causal,
                                                  /*return_debug_mask=*/false,
                                                  /*scale=*/std::nullopt, before, after))
      .flatten(1);
}

/// The samples [first, end) alone, with an empty sequence for each place that they skip.
AttentionLayout spread_out(const AttentionLayout& layout, std::size_t first, std::size_t end,
                           at::Device device) {
  const std::vector<std::int64_t>& places = layout.places.places;
  const auto spread = [&](const std::vector<std::int64_t>& offsets) {
    std::vector<std::int64_t> result;
    for (std::size_t sample = first; sample < end; ++sample)
      result.resize(places[sample] - places[first] + 1, offsets[sample] - offsets[first]);
    result.push_back(offsets[end] - offsets[first]);
    return result;
  };
  const auto send = [&](const std::vector<std::int64_t>& offsets) {
    return upload(std::vector<std::int32_t>(offsets.begin(), offsets.end()), device);
  };
  AttentionLayout part{spread(layout.query_offsets), spread(layout.key_offsets), layout.heads};
  part.mask = layout.mask;
  if (part.key_offsets == layout.key_offsets) {
    part.device_query_offsets = layout.device_query_offsets;
    part.device_key_offsets = layout.device_key_offsets;
    return part;
  }
  part.device_key_offsets = send(part.key_offsets);
  part.device_query_offsets =
      part.query_offsets == part.key_offsets ? part.device_key_offsets : send(part.query_offsets);
  return part;
}

/// Whether one call takes that many sequences and queries. A grid is at most 65,535 blocks high, and some
/// versions index backward's workspace, which has 128 more rows for each sequence, with an `int`.
bool fits_one_call(std::int64_t sequences, std::int64_t queries, const at::Tensor& query,
                   std::int64_t heads) {
  const std::int64_t row = heads * round_up(query.size(1) / heads, 32);
  return sequences < 1 << 16 && (queries + 128 * sequences) * row < std::int64_t{1} << 31;
}

/// Where the samples of each call begin, and then their number.
std::vector<std::size_t> cut_into_calls(const at::Tensor& query, const AttentionLayout& layout) {
  const std::vector<std::int64_t>& places = layout.places.places;
  std::vector<std::size_t> cuts{0};
  for (std::size_t sample = 1; sample < places.size(); ++sample) {
    const std::int64_t gap = places[sample] - places[sample - 1];
    const std::int64_t queries = layout.query_offsets[sample + 1] - layout.query_offsets[cuts.back()];
    if (gap < 1 || gap > longest_gap ||
        !fits_one_call(places[sample] - places[cuts.back()] + 1, queries, query, layout.heads))
      cuts.push_back(sample);
  }
  cuts.push_back(places.size());
  return cuts;
}

std::vector<at::Tensor> split_at(const at::Tensor& rows, const std::vector<std::int64_t>& offsets,
                                 const std::vector<std::size_t>& cuts) {
  if (cuts.size() == 2) return {rows};
  std::vector<std::int64_t> sizes;
  for (std::size_t call = 1; call < cuts.size(); ++call)
    sizes.push_back(offsets[cuts[call]] - offsets[cuts[call - 1]]);
  return rows.split_with_sizes(sizes);
}

}  // namespace

AttentionKernel choose_attention(const AttentionLayout& layout, const AttentionTraits& traits) {
  // Both packed kernels take these head sizes, forward and backward, on every GPU that has them. Flash
  // attention is built without ALiBi, and the memory-efficient kernel takes no bias with offsets.
  if (traits.head_size % 8 != 0 || traits.head_size > 128 || layout.mask.alibi || layout.mask.has_bias)
    return AttentionKernel::padded;
  if (traits.flash) return AttentionKernel::flash;
  // The memory-efficient kernel's derivative forgets the window, and its dropout depends on the layout.
  return traits.drops || window_hides_keys(layout) ? AttentionKernel::padded
                                                   : AttentionKernel::memory_efficient;
}

// Flash attention draws a weight's bit from the generator's seed, its offset + 32 (sequence x heads + head),
// the row and the column. So each sample is made the sequence of its place, counted from that offset.
at::Tensor flash_attention(const at::Tensor& query, const at::Tensor& key_value,
                           const AttentionLayout& layout, const Dropout& dropout) {
  const bool drops = dropout.probability > 0;
  const std::size_t samples = layout.key_offsets.size() - 1;
  if (!drops && fits_one_call(std::ssize(layout.key_offsets) - 1, query.size(0), query, layout.heads))
    return call_flash(query, key_value, layout, 0);
  AttentionLayout placed = layout;
  std::vector<std::int64_t>& places = placed.places.places;
  if (!drops) {
    places.resize(samples);
    std::iota(places.begin(), places.end(), 0);
  }
  TORCH_CHECK(places.size() == samples, "dropout in flash attention needs each sample's place");
  const std::vector<std::size_t> cuts = cut_into_calls(query, placed);
  const std::vector<at::Tensor> queries = split_at(query, layout.query_offsets, cuts);
  const std::vector<at::Tensor> keys = split_at(key_value, layout.key_offsets, cuts);
  std::vector<at::Tensor> outputs;
  for (std::size_t call = 0; call < queries.size(); ++call) {
    seed_generator(query.device(), derive_key(layout.places.step_key, dropout.site),
                   places[cuts[call]] * layout.heads * offset_per_head);
    outputs.push_back(call_flash(queries[call], keys[call],
                                 spread_out(placed, cuts[call], cuts[call + 1], query.device()),
                                 dropout.probability));
  }
  return outputs.size() == 1 ? outputs.front() : at::cat(outputs);
}

at::Tensor memory_efficient_attention(const at::Tensor& query, const at::Tensor& key_value,
                                      const AttentionLayout& layout) {
  PackedHeads heads(query, key_value, layout);
  heads.ungroup();
  return std::get<0>(at::_efficient_attention_forward(
                         heads.queries.unsqueeze(0), heads.keys.unsqueeze(0), heads.values.unsqueeze(0),
                         /*bias=*/std::nullopt, heads.query_offsets, heads.key_offsets, heads.longest_query,
                         heads.longest_key, /*dropout_p=*/0, /*custom_mask_type=*/layout.mask.causal ? 1 : 0,
                         /*compute_log_sumexp=*/at::GradMode::is_enabled()))
      .squeeze(0)
      .flatten(1);
}

}  // namespace lockstep::cuda
