#include "worker/parameters/flat_parameters.hpp"

#include <algorithm>
#include <map>

#include <ATen/ops/cat.h>
#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "common/errors.hpp"
#include "common/rounding.hpp"
#include "worker/ops/fused/moment_codes.hpp"

namespace lockstep {
namespace {

/// The norm is summed in fp32 within rows this long, and in fp64 over them. A single fp32 sum of 10^8
/// squares is off in the third digit.
constexpr std::int64_t norm_row = 1024;

std::int64_t alignment_of(const Parameter& parameter) {
  return parameter.value.numel() >= FlatParameters::least_blocked ? fused::moment_block : 64;
}

at::Tensor view_of(const at::Tensor& buffer, const Parameter& parameter, const FlatRange& range) {
  return range.of(buffer).view(parameter.value.sizes());
}

/// Those that are held whole are filled from the last parameter on, as backward reaches that first.
std::vector<Bucket> fill_buckets(std::span<const Segment> segments, std::int64_t bucket_bytes) {
  std::vector<Bucket> buckets;
  std::map<std::pair<std::size_t, std::int64_t>, Bucket> blocks;
  std::int64_t bytes = 0;
  for (std::size_t index = segments.size(); index-- > 0;) {
    const Segment& segment = segments[index];
    if (!segment.is_sharded &&
        (buckets.empty() || bytes >= bucket_bytes || buckets.back().set != segment.set)) {
      buckets.emplace_back();
      bytes = 0;
    }
    Bucket& bucket = segment.is_sharded ? blocks[{segment.set, segment.parameter.block}] : buckets.back();
    bucket.segments.insert(bucket.segments.begin(), index);
    bucket.set = segment.set;
    bucket.is_sharded = segment.is_sharded;
    if (!segment.is_sharded) bytes += segment.parameter.value.numel() * std::int64_t{sizeof(float)};
  }
  std::ranges::reverse(buckets);
  for (auto& [key, bucket] : blocks) buckets.push_back(std::move(bucket));
  return buckets;
}

}  // namespace

std::vector<FlatRange> joined(std::vector<FlatRange> ranges) {
  std::erase_if(ranges, [](const FlatRange& range) { return range.size() == 0; });
  std::ranges::sort(ranges, {}, &FlatRange::begin);
  std::vector<FlatRange> result;
  for (const FlatRange& range : ranges) {
    if (result.empty() || result.back().end != range.begin) result.push_back(range);
    result.back().end = range.end;
  }
  return result;
}

FlatParameters::FlatParameters(std::span<const Parameter> parameters, at::Device device,
                               const FlatOptions& options) {
  for (std::size_t set = 0; const Parameter& parameter : parameters) {
    set += std::ranges::count(options.set_starts, segments_.size());
    segments_.push_back({parameter, set, options.shards_blocks && parameter.is_block_matrix()});
  }
  buckets_ = fill_buckets(segments_, options.bucket_bytes);
  lay_out(options);
  values_ = at::zeros({buckets_.empty() ? 0 : buckets_.back().held.end},
                      at::TensorOptions(at::kFloat).device(device));
  if (options.trained) gradients_ = at::zeros(values_.sizes(), values_.options());
  for_each_view([&](const Parameter& parameter, const FlatRange& range) {
    const at::Tensor& value = parameter.value;
    if (parameter.init.kind == Init::Kind::given) view_of(values_, parameter, range).copy_(value.detach());
    value.set_data(view_of(values_, parameter, range));
    if (!options.trained) return;
    value.requires_grad_(true);
    value.mutable_grad() = view_of(gradients_, parameter, range);
  });
}

// `end` counts elements as if every bucket were held whole.
void FlatParameters::lay_out(const FlatOptions& options) {
  std::int64_t end = 0;
  std::int64_t held = 0;
  for (auto bucket = buckets_.begin(); bucket != buckets_.end(); ++bucket) {
    const std::int64_t begin = end;
    for (const std::size_t index : bucket->segments) {
      Segment& segment = segments_[index];
      const std::int64_t multiple = alignment_of(segment.parameter);
      segment.offset = round_up(end, multiple) - begin;
      end = begin + segment.offset + round_up(segment.parameter.value.numel(), multiple);
    }
    const auto next = bucket + 1;
    const bool ends_row = options.slices > 1 || next == buckets_.end() || next->set != bucket->set;
    end = round_up(end, ends_row ? norm_row * options.slices
                                 : alignment_of(segments_[next->segments.front()].parameter));
    bucket->size = end - begin;

    const std::int64_t slice = bucket->size / options.slices;
    const std::int64_t before = options.slice * slice;
    bucket->held = {held, held + (bucket->is_sharded ? slice : bucket->size)};
    bucket->owned = bucket->is_sharded ? bucket->held : FlatRange{held + before, held + before + slice};
    held = bucket->held.end;
    if (!bucket->is_sharded) unsharded_.end = held;
    const auto place_of = [&](std::int64_t offset) {
      return bucket->owned.begin + std::clamp<std::int64_t>(offset - before, 0, slice);
    };
    for (std::size_t member = 1; const std::size_t index : bucket->segments) {
      Segment& segment = segments_[index];
      const bool is_last = member == bucket->segments.size();
      segment.owned = {place_of(segment.offset),
                       place_of(is_last ? bucket->size : segments_[bucket->segments[member]].offset)};
      segment.first_owned = std::max<std::int64_t>(before - segment.offset, 0);
      ++member;
    }
  }
}

/// Passes on each parameter that is held whole, with its elements.
void FlatParameters::for_each_view(
    const std::function<void(const Parameter&, const FlatRange&)>& take) const {
  for (const Bucket& bucket : buckets_) {
    if (bucket.is_sharded) continue;
    for (const std::size_t index : bucket.segments) {
      const Segment& segment = segments_[index];
      const std::int64_t begin = bucket.held.begin + segment.offset;
      take(segment.parameter, {begin, begin + segment.parameter.value.numel()});
    }
  }
}

void FlatParameters::keep_narrow_copies(const Execution& execution) {
  if (!execution.keeps_narrow_weights()) return;
  for_each_view([&](const Parameter& parameter, const FlatRange& range) {
    if (!parameter.narrow) return;
    if (gradients_.defined() && !narrow_values_.defined())
      narrow_values_ = values_.new_empty({unsharded_.end}, execution.product_type);
    parameter.narrow->keep(
        values_, narrow_values_.defined() ? view_of(narrow_values_, parameter, range) : at::Tensor());
  });
}

bool FlatParameters::trains(const Bucket& bucket) const {
  return std::ranges::any_of(
      bucket.segments, [&](std::size_t index) { return segments_[index].parameter.value.requires_grad(); });
}

std::vector<NamedTensor> FlatParameters::named_views(const at::Tensor& buffer) const {
  if (unsharded_.end < values_.numel()) {
    throw InputError(
        "a callback asks for whole parameters or gradients, which no rank has under model.shard; use "
        "optimizer.shard instead");
  }
  std::vector<NamedTensor> views;
  for_each_view([&](const Parameter& parameter, const FlatRange& range) {
    std::ranges::move(split_by_name(parameter, view_of(buffer, parameter, range)), std::back_inserter(views));
  });
  return views;
}

std::vector<Piece> FlatParameters::owned_pieces(const at::Tensor& buffer,
                                                std::optional<std::size_t> set) const {
  std::vector<Piece> pieces;
  for (const Segment& segment : segments_) {
    if (set && segment.set != set) continue;
    std::ranges::move(split_by_name(segment.parameter, segment.owned.of(buffer), segment.first_owned),
                      std::back_inserter(pieces));
  }
  return pieces;
}

std::vector<FlatRange> FlatParameters::owned_ranges(std::size_t set) const {
  std::vector<FlatRange> ranges;
  for (const Bucket& bucket : buckets_) {
    if (bucket.set == set) ranges.push_back(bucket.owned);
  }
  return joined(std::move(ranges));
}

at::Tensor FlatParameters::gradient_squares(const Kernels& kernels) const {
  std::vector<at::Tensor> norms;
  for (std::size_t set = 0; set <= segments_.back().set; ++set) {
    std::vector<at::Tensor> rows;
    for (const FlatRange& range : owned_ranges(set))
      rows.push_back(kernels.row_norms(range.of(gradients_).view({-1, norm_row})));
    norms.push_back(
        at::linalg_vector_norm((rows.size() == 1 ? rows.front() : at::cat(rows)).to(at::kDouble)));
  }
  return at::stack(norms).square_();
}

}  // namespace lockstep
