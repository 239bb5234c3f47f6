#include "worker/optim/state_buffers.hpp"

#include <algorithm>

#include "common/rounding.hpp"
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

}  // namespace

StateBuffers::StateBuffers(const OptimizerConfig& config, const FlatParameters& parameters)
    : config_(config), parameters_(parameters), names_(fp32_state_names(config)) {
  if (config.name == OptimizerName::adamw_8bit)
    names_.insert(names_.end(), {"exp_avg.codes", "exp_avg_sq.codes", "exp_avg.absmax", "exp_avg_sq.absmax"});
  std::int64_t plain = 0;
  std::int64_t coded = 0;
  for (const Bucket& bucket : parameters.buckets()) {
    for (const std::size_t index : bucket.segments) {
      const Segment& segment = parameters.segments()[index];
      const bool is_coded = is_8bit(config, segment.parameter);
      std::int64_t& count = is_coded ? coded : plain;
      if (segment.owned.size() > 0) places_.push_back({segment.owned.begin, count, is_coded});
      count += segment.owned.size();
    }
  }
  for (std::size_t buffer = 0; buffer < names_.size(); ++buffer) {
    const bool has_codes = buffer == first_codes || buffer == second_codes;
    const std::int64_t size = buffer < first_codes ? plain : has_codes ? coded : coded / moment_block;
    buffers_.push_back(parameters.values().new_zeros({size}, has_codes ? at::kByte : at::kFloat));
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
  return *std::prev(std::ranges::upper_bound(places_, element, {}, &Place::begin));
}

at::Tensor StateBuffers::part(std::size_t buffer, const FlatRange& range) const {
  if (range.size() == 0) return buffers_[buffer].narrow(0, 0, 0);
  const Place& place = segment_at(range.begin);
  const std::int64_t per_entry = buffer < first_scales ? 1 : moment_block;
  return buffers_[buffer].narrow(0, (place.before + range.begin - place.begin) / per_entry,
                                 range.size() / per_entry);
}

at::Tensor StateBuffers::first_values(const FlatRange& range) const {
  if (!is_8bit_at(range.begin)) return part(first, range);
  const FlatRange blocks{range.begin / moment_block * moment_block, round_up(range.end, moment_block)};
  return decode_moments(Moment::first, part(first_codes, blocks), part(first_scales, blocks))
      .slice(0, range.begin - blocks.begin, range.end - blocks.begin);
}

std::vector<Piece> StateBuffers::pieces() const {
  std::vector<Piece> all;
  for (std::size_t buffer = 0; buffer < buffers_.size(); ++buffer) {
    const std::string suffix = "." + names_[buffer];
    const bool is_coded = buffer >= first_codes;
    for (const Segment& segment : parameters_.segments()) {
      Parameter named = segment.parameter;
      if (is_8bit(config_, named) != is_coded) continue;
      const std::int64_t per_entry = buffer < first_scales ? 1 : moment_block;
      if (is_coded) {
        named.names.resize(1);
        named.value = placeholder({round_up(named.value.numel(), moment_block) / per_entry});
      }
      std::ranges::move(
          split_by_name(named, part(buffer, segment.owned), segment.first_owned / per_entry, suffix),
          std::back_inserter(all));
    }
  }
  return all;
}

}  // namespace lockstep
