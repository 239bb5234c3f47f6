#include "worker/optim/optimizer.hpp"

#include <ATen/ops/_fused_adagrad.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/full.h>

namespace lockstep {
namespace {

using Range = Optimizer::Range;
using Tensors = std::vector<at::Tensor>;

}  // namespace

Optimizer::Optimizer(OptimizerConfig config, const FlatParameters& parameters, const Kernels& kernels)
    : config_(std::move(config)),
      parameters_(parameters),
      kernels_(kernels),
      kernel_(config_.is_adam() ? kernels.adam() : nullptr),
      state_(config_, parameters) {}

std::vector<Range> Optimizer::cut_for_libtorch(std::span<const Range> ranges) {
  constexpr std::int64_t longest = 1 << 30;
  std::vector<Range> cut;
  for (const Range& range : ranges) {
    for (std::int64_t begin = range.begin; begin < range.end; begin += longest)
      cut.push_back({begin, std::min(range.end, begin + longest)});
  }
  return cut;
}

// Segments and slices are aligned, so however ranges are cut, no element falls to a kernel's scalar tail,
// which rounds differently.
void Optimizer::update(const Plan& plan) {
  const Watcher watcher = std::exchange(watcher_, {});
  const std::int64_t run_length = watched_run(parameters_.values());
  std::map<std::tuple<Update, bool, bool>, std::vector<Range>> alike;
  std::vector<Range> updated;
  for (const Segment& segment : parameters_.segments()) {
    const Range& range = segment.owned;
    std::optional<Update> update = plan(segment);
    if (update && config_.filter_bias_norm_wd && segment.parameter.value.dim() <= 1) update->decays = false;
    if (range.begin >= range.end) continue;
    if (update) updated.push_back(range);
    if (update && !watcher)
      alike[{*update, state_.is_8bit_at(range.begin), segment.is_sharded}].push_back(range);
    for (std::int64_t begin = range.begin; watcher && begin < range.end; begin += run_length) {
      const Range run{begin, std::min(range.end, begin + run_length)};
      const at::Tensor before = run.of(parameters_.values()).clone();
      if (update) apply(*update, {&run, 1});
      watcher(run, before);
    }
  }
  for (const auto& [kind, ranges] : alike) apply(std::get<Update>(kind), joined(ranges));
  if (kernel_ == nullptr) note_change(parameters_.values());

  std::int64_t zeroed = 0;
  for (const Range& range : kernel_ != nullptr ? joined(updated) : std::vector<Range>()) {
    parameters_.gradients().slice(0, zeroed, range.begin).zero_();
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
  const bool is_8bit = state_.is_8bit_at(range.begin);
  AdamUpdate call{
      .values = range.of(parameters_.values()),
      .gradients = range.of(parameters_.gradients()),
      .first_moments = state_.part(is_8bit ? StateBuffers::first_codes : StateBuffers::first, range),
      .second_moments = state_.part(is_8bit ? StateBuffers::second_codes : StateBuffers::second, range),
      .step = update.step,
      .rate = update.rate,
      .beta1 = config_.betas[0],
      .beta2 = config_.betas[1],
      .eps = config_.eps,
      .decay = decay_of(update),
      .decoupled = config_.name != OptimizerName::adam,
      .divisor = update.divisor,
      .narrow_values = narrow.defined() && range.begin < narrow.numel() ? range.of(narrow) : at::Tensor()};
  if (!is_8bit) return kernel_(call);
  call.first_scales = state_.part(StateBuffers::first_scales, range);
  call.second_scales = state_.part(StateBuffers::second_scales, range);
  kernels_.adam_8bit(call);
}

void Optimizer::apply(const Update& update, std::span<const Range> ranges) const {
  if (kernel_ != nullptr || state_.is_8bit_at(ranges.front().begin)) {
    for (const Range& range : ranges) run_kernel(update, range);
    return;
  }
  Tensors values;
  Tensors gradients;
  std::array<Tensors, 2> states;
  for (const Range& range : cut_for_libtorch(ranges)) {
    values.push_back(range.of(parameters_.values()));
    gradients.push_back(range.of(parameters_.gradients()));
    for (std::size_t buffer = 0; buffer < std::min(states.size(), state_.all().size()); ++buffer)
      states[buffer].push_back(state_.part(buffer, range));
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

}  // namespace lockstep
