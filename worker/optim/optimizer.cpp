#include "worker/optim/optimizer.hpp"

#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros_like.h>

namespace lockstep {

Optimizer::Optimizer(OptimizerConfig config, ClippingConfig clipping, const FlatParameters& parameters,
                     Slice slice)
    : config_(std::move(config)), clipping_(std::move(clipping)), parameters_(parameters), slice_(slice) {
  state_.resize(state_names(config_).size());
  for (at::Tensor& buffer : state_) buffer = at::zeros_like(slice.of(parameters.values()));
}

std::vector<std::string> Optimizer::state_names(const OptimizerConfig& config) {
  if (config.name == "adamw") return {"exp_avg", "exp_avg_sq"};
  if (config.momentum > 0) return {"momentum_buffer"};
  return {};
}

void Optimizer::update(std::int64_t step, double rate, double gradient_norm, double loss_scale) {
  const at::Tensor values = slice_.of(parameters_.values());
  const at::Tensor gradients = slice_.of(parameters_.gradients());
  // The fused kernels divide the gradients by this. 1e-6 is clip_grad_norm_'s.
  std::optional<at::Tensor> divisor;
  const double excess = (gradient_norm + 1e-6) / clipping_.threshold;
  const double factor = loss_scale * (clipping_.enabled && excess > 1 ? excess : 1);
  if (factor != 1) divisor = at::full({}, factor, values.options());

  if (config_.name == "adamw") {
    at::_fused_adamw_({values}, {gradients}, {state_[0]}, {state_[1]}, {},
                      {at::full({}, step, values.options())}, rate, config_.betas[0], config_.betas[1],
                      config_.weight_decay, config_.eps,
                      /*amsgrad=*/false, /*maximize=*/false, divisor);
  } else {
    // Without dampening, a zeroed momentum buffer makes the first step like any other.
    at::_fused_sgd_({values}, {gradients}, state_, config_.weight_decay, config_.momentum, rate,
                    /*dampening=*/0,
                    /*nesterov=*/false, /*maximize=*/false, /*is_first_step=*/false, divisor);
  }
  parameters_.gradients().zero_();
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
