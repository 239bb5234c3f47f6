#include "worker/optim/state_buffers.hpp"

#include <algorithm>

#include "worker/ops/fused/moment_codes.hpp"
#include "worker/ops/quantization.hpp"

namespace lockstep {
namespace {

using fused::moment_block;

std::vector<std::string> fp32_state_names(const OptimizerConfig& config) {
  if (config.is_adam()) return {"exp_avg", "exp_avg_sq"};
  if (config.name == OptimizerName::adagrad) return {"sum"};
  if (config.momentum > 0) return {"momentum_buffer"};
  return {};
}

std::int64_t end_of_block(std::int64_t element) {
  return (element + moment_block - 1) / moment_block * moment_block;
}

}  // namespace

StateBuffers::StateBuffers(const OptimizerConfig& config, const FlatParameters& parameters, FlatRange own)
    : parameters_(parameters), own_(own), names_(fp32_state_names(config)) {
  if (config.name == OptimizerName::adamw_8bit)
    names_.insert(names_.end(), {"exp_avg.codes", "exp_avg_sq.codes", "exp_avg.absmax", "exp_avg_sq.absmax"});
  for (const Segment& segment : parameters.segments()) {
    places_.push_back({segment.offset, places_.empty() ? 0 : entries_before(first_codes, segment.offset),
                       is_8bit(config, segment.parameter)});
  }
  for (std::size_t buffer = 0; buffer < names_.size(); ++buffer) {
    buffers_.push_back(parameters.values().new_zeros(
        {entries_before(buffer, own.end) - entries_before(buffer, own.begin)},
        buffer == first_codes || buffer == second_codes ? at::kByte : at::kFloat));
  }
}

bool StateBuffers::is_8bit(const OptimizerConfig& config, const Parameter& parameter) {
  return config.name == OptimizerName::adamw_8bit && !parameter.is_table &&
         parameter.value.numel() / std::ssize(parameter.names) >= FlatParameters::least_blocked;
}

double StateBuffers::bytes_per_value(const OptimizerConfig& config, const Parameter& parameter) {
  return static_cast<double>(fp32_state_names(config).size()) *
         (is_8bit(config, parameter) ? 1 + 4.0 / moment_block : 4);
}

const StateBuffers::Place& StateBuffers::segment_at(std::int64_t element) const {
  return *std::prev(std::ranges::upper_bound(places_, element, {}, &Place::offset));
}

std::int64_t StateBuffers::entries_before(std::size_t buffer, std::int64_t element) const {
  const Place& place = segment_at(element);
  const std::int64_t coded = place.coded_before + (place.is_8bit ? element - place.offset : 0);
  if (buffer < first_codes) return element - coded;
  return buffer < first_scales ? coded : coded / moment_block;
}

at::Tensor StateBuffers::part(std::size_t buffer, const FlatRange& range) const {
  const std::int64_t others = entries_before(buffer, own_.begin);
  return buffers_[buffer].slice(0, entries_before(buffer, range.begin) - others,
                                entries_before(buffer, range.end) - others);
}

at::Tensor StateBuffers::first_values(const FlatRange& range) const {
  if (!is_8bit_at(range.begin)) return part(first, range);
  const FlatRange blocks{range.begin / moment_block * moment_block, end_of_block(range.end)};
  return decode_moments(Moment::first, part(first_codes, blocks), part(first_scales, blocks))
      .slice(0, range.begin - blocks.begin, range.end - blocks.begin);
}

std::vector<NamedTensor> StateBuffers::name(const std::vector<at::Tensor>& whole) const {
  std::vector<NamedTensor> views;
  for (std::size_t buffer = 0; buffer < whole.size(); ++buffer) {
    const std::string suffix = "." + names_[buffer];
    const bool is_coded = buffer >= first_codes;
    for (std::size_t index = 0; const auto& [parameter, offset, set] : parameters_.segments()) {
      if (places_[index++].is_8bit != is_coded) continue;
      const std::int64_t end = offset + parameter.value.numel();
      const at::Tensor own = whole[buffer].slice(0, entries_before(buffer, offset),
                                                 entries_before(buffer, is_coded ? end_of_block(end) : end));
      std::vector<NamedTensor> parts{{parameter.names.front(), own}};
      if (!is_coded) parts = split_by_name(parameter, own.view(parameter.value.sizes()));
      for (const auto& [name, view] : parts) views.push_back({name + suffix, view});
    }
  }
  return views;
}

}  // namespace lockstep
