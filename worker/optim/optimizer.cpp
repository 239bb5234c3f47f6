#include "worker/optim/optimizer.hpp"

#include <ATen/ops/_fused_adagrad.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>

namespace lockstep {
namespace {

using Range = Optimizer::Range;
using Tensors = std::vector<at::Tensor>;

at::Tensor part_of(const at::Tensor& buffer, const Range& range) {
  return buffer.slice(0, range.begin, range.end);
}

std::vector<Range> joined(const std::vector<Range>& ranges) {
  std::vector<Range> result;
  for (const Range& range : ranges) {
    if (result.empty() || result.back().end != range.begin) result.push_back(range);
    result.back().end = range.end;
  }
  return result;
}

}  // namespace

Optimizer::Optimizer(OptimizerConfig config, const FlatParameters& parameters, Slice slice,
                     const Kernels& kernels)
    : config_(std::move(config)),
      parameters_(parameters),
      kernel_(config_.is_adam() ? kernels.adam() : nullptr),
      state_(state_names(config_).size()) {
  const at::Tensor own = slice.of(parameters.values());
  own_ = {slice.index * own.numel(), (slice.index + 1) * own.numel()};
  for (at::Tensor& buffer : state_) buffer = at::zeros_like(own);
}

std::vector<std::string> Optimizer::state_names(const OptimizerConfig& config) {
  if (config.is_adam()) return {"exp_avg", "exp_avg_sq"};
  if (config.name == OptimizerName::adagrad) return {"sum"};
  if (config.momentum > 0) return {"momentum_buffer"};
  return {};
}

std::vector<Range> Optimizer::cut_for_libtorch(std::span<const Range> ranges) {
  constexpr std::int64_t longest = 1 << 30;
  std::vector<Range> cut;
  for (const Range& range : ranges) {
    for (std::int64_t begin = range.begin; begin < range.end; begin += longest)
      cut.push_back({begin, std::min(range.end, begin + longest)});
  }
  return cut;
}

at::Tensor Optimizer::state(std::size_t buffer, const Range& range) const {
  return part_of(state_[buffer], {range.begin - own_.begin, range.end - own_.begin});
}

// Segments and slices are aligned, so however ranges are cut, no element falls to a kernel's scalar tail,
// which rounds differently.
Range Optimizer::range_of(std::size_t segment) const {
  const std::span<const Segment> all = parameters_.segments();
  return {std::max(own_.begin, all[segment].offset),
          segment + 1 < all.size() ? std::min(own_.end, all[segment + 1].offset) : own_.end};
}

void Optimizer::update(const Plan& plan) {
  const Watcher watcher = std::exchange(watcher_, {});
  const std::int64_t run_length = watched_run(parameters_.values());
  std::map<Update, std::vector<Range>> alike;
  std::vector<Range> updated;
  for (std::size_t index = 0; const Segment& segment : parameters_.segments()) {
    const Range range = range_of(index++);
    std::optional<Update> update = plan(segment);
    if (update && config_.filter_bias_norm_wd && segment.parameter.value.dim() <= 1) update->decays = false;
    if (range.begin >= range.end) continue;
    if (update) updated.push_back(range);
    if (update && !watcher) alike[*update].push_back(range);
    for (std::int64_t begin = range.begin; watcher && begin < range.end; begin += run_length) {
      const Range run{begin, std::min(range.end, begin + run_length)};
      const at::Tensor before = part_of(parameters_.values(), run).clone();
      if (update) apply(*update, {&run, 1});
      watcher(run, before);
    }
  }
  for (const auto& [update, ranges] : alike) apply(update, joined(ranges));
  if (kernel_ == nullptr) note_change(parameters_.values());

  std::int64_t zeroed = 0;
  for (const Range& range : kernel_ != nullptr ? joined(updated) : std::vector<Range>()) {
    part_of(parameters_.gradients(), {zeroed, range.begin}).zero_();
    zeroed = range.end;
  }
  parameters_.gradients().slice(0, zeroed).zero_();
}

double Optimizer::decay_of(const Update& update) const {
  const double decay = update.decays ? config_.weight_decay : 0;
  if (config_.name != OptimizerName::decoupled_adamw) return decay;
  return update.peak_rate > 0 ? decay / update.peak_rate : 0;
}

void Optimizer::run_kernel(const Update& update, const Range& range) const {
  const at::Tensor& narrow = parameters_.narrow_values();
  kernel_({.values = part_of(parameters_.values(), range),
           .gradients = part_of(parameters_.gradients(), range),
           .first_moments = state(0, range),
           .second_moments = state(1, range),
           .step = update.step,
           .rate = update.rate,
           .beta1 = config_.betas[0],
           .beta2 = config_.betas[1],
           .eps = config_.eps,
           .decay = decay_of(update),
           .decoupled = config_.name != OptimizerName::adam,
           .divisor = update.divisor,
           .narrow_values = narrow.defined() ? part_of(narrow, range) : narrow});
}

void Optimizer::apply(const Update& update, std::span<const Range> ranges) const {
  if (kernel_ != nullptr) {
    for (const Range& range : ranges) run_kernel(update, range);
    return;
  }
  Tensors values;
  Tensors gradients;
  std::array<Tensors, 2> states;
  for (const Range& range : cut_for_libtorch(ranges)) {
    values.push_back(part_of(parameters_.values(), range));
    gradients.push_back(part_of(parameters_.gradients(), range));
    for (std::size_t buffer = 0; buffer < state_.size(); ++buffer)
      states[buffer].push_back(state(buffer, range));
  }
  const auto scalar = [&](auto value) { return at::full({}, value, parameters_.values().options()); };
  const auto divisor = update.divisor != 1 ? std::optional(scalar(update.divisor)) : std::nullopt;
  const OptimizerConfig& c = config_;
  const double decay = decay_of(update);

  if (c.name == OptimizerName::adam) {
    at::_fused_adam_(values, gradients, states[0], states[1], {}, Tensors(values.size(), scalar(update.step)),
                     update.rate, c.betas[0], c.betas[1], decay, c.eps, /*amsgrad=*/false, /*maximize=*/false,
                     divisor);
  } else if (c.is_adam()) {
    at::_fused_adamw_(values, gradients, states[0], states[1], {},
                      Tensors(values.size(), scalar(update.step)), update.rate, c.betas[0], c.betas[1], decay,
                      c.eps, /*amsgrad=*/false, /*maximize=*/false, divisor);
  } else if (c.name == OptimizerName::sgd) {
    // Without dampening, a zeroed momentum buffer makes the first step like any other.
    at::_fused_sgd_(values, gradients, states[0], decay, c.momentum, update.rate, /*dampening=*/0,
                    /*nesterov=*/false, /*maximize=*/false, /*is_first_step=*/false, divisor);
  } else {
    at::_fused_adagrad_(values, gradients, states[0], Tensors(values.size(), scalar(update.step)),
                        update.rate,
                        /*lr_decay=*/0, decay, c.eps, /*maximize=*/false, divisor);
  }
}

std::vector<NamedTensor> Optimizer::name(const std::vector<at::Tensor>& whole) const {
  const std::vector<std::string> names = state_names(config_);
  std::vector<NamedTensor> views;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    std::ranges::move(parameters_.named_views(whole[i], "." + names[i]), std::back_inserter(views));
  }
  return views;
}

}  // namespace lockstep
