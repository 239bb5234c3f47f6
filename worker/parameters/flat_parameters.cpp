#include "worker/parameters/flat_parameters.hpp"

#include <algorithm>

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "worker/ops/fused/moment_codes.hpp"

namespace lockstep {
namespace {

/// The norm is summed in fp32 within rows this long, and in fp64 over them. A single fp32 sum of 10^8
/// squares is off in the third digit.
constexpr std::int64_t norm_row = 1024;

std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

std::int64_t alignment_of(const Parameter& parameter) {
  return parameter.value.numel() >= FlatParameters::least_blocked ? fused::moment_block : 64;
}

at::Tensor view_of(const at::Tensor& buffer, const Segment& segment) {
  const at::Tensor& like = segment.parameter.value;
  return buffer.narrow(0, segment.offset, like.numel()).view(like.sizes());
}

}  // namespace

FlatParameters::FlatParameters(std::span<const Parameter> parameters, at::Device device, int slices,
                               bool trained, std::span<const std::size_t> set_starts) {
  std::int64_t size = 0;
  for (const Parameter& parameter : parameters) {
    if (std::ranges::count(set_starts, segments_.size()) > 0)
      set_offsets_.push_back(size = round_up(size, norm_row));
    const std::int64_t multiple = alignment_of(parameter);
    segments_.push_back({parameter, round_up(size, multiple), set_offsets_.size() - 1});
    size = segments_.back().offset + round_up(parameter.value.numel(), multiple);
  }
  values_ = at::zeros({round_up(size, norm_row * slices)}, at::TensorOptions(at::kFloat).device(device));
  set_offsets_.push_back(values_.numel());
  if (trained) gradients_ = at::zeros(values_.sizes(), values_.options());
  for (const Segment& segment : segments_) {
    const at::Tensor& value = segment.parameter.value;
    if (segment.parameter.init.kind == Init::Kind::given) view_of(values_, segment).copy_(value.detach());
    value.set_data(view_of(values_, segment));
    if (!trained) continue;
    value.requires_grad_(true);
    value.mutable_grad() = view_of(gradients_, segment);
  }
}

void FlatParameters::keep_narrow_copies(const Execution& execution) {
  if (!execution.keeps_narrow_weights()) return;
  for (const Segment& segment : segments_) {
    if (!segment.parameter.narrow) continue;
    if (gradients_.defined() && !narrow_values_.defined())
      narrow_values_ = values_.new_empty(values_.sizes(), execution.product_type);
    segment.parameter.narrow->keep(
        values_, narrow_values_.defined() ? view_of(narrow_values_, segment) : at::Tensor());
  }
}

std::vector<NamedTensor> FlatParameters::named_views(const at::Tensor& buffer, const std::string& suffix,
                                                     std::optional<std::size_t> set) const {
  std::vector<NamedTensor> views;
  for (const Segment& segment : segments_) {
    if (set && segment.set != set) continue;
    for (const NamedTensor& part : split_by_name(segment.parameter, view_of(buffer, segment))) {
      views.push_back({part.name + suffix, part.tensor});
    }
  }
  return views;
}

at::Tensor FlatParameters::of_set(const at::Tensor& buffer, std::size_t set) const {
  return buffer.slice(0, set_offsets_[set], set_offsets_[set + 1]);
}

at::Tensor FlatParameters::gradient_norms(const Kernels& kernels) const {
  std::vector<at::Tensor> norms;
  for (std::size_t set = 0; set + 1 < set_offsets_.size(); ++set) {
    const at::Tensor rows = kernels.row_norms(of_set(gradients_, set).view({-1, norm_row}));
    norms.push_back(at::linalg_vector_norm(rows.to(at::kDouble)));
  }
  return at::stack(norms);
}

}  // namespace lockstep
