#include "worker/commands/device_check.hpp"

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>
#include <spdlog/fmt/fmt.h>

#include "common/activity.hpp"
#include "common/random.hpp"
#include "common/text.hpp"
#include "worker/data/token_dataset.hpp"
#include "worker/models/description.hpp"
#include "worker/models/language_model.hpp"
#include "worker/optim/optimizer.hpp"

namespace lockstep {
namespace {

constexpr int check_steps = 3;
constexpr std::int32_t check_vocabulary = 128;
constexpr double check_loss_scale = 256;

/// Heads of 32, which the packed attention kernels take, and weights large enough for attention to matter.
constexpr std::string_view check_sizes =
    R"("hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4,
       "max_position_embeddings": 256, "initializer_range": 0.07)";
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> check_models{
    {{"encoder", R"("model_type": "bert")"},
     {"decoder", R"("model_type": "mistral", "num_key_value_heads": 2, "sliding_window": 100)"}}};

/// What a few steps of training gave, on the host.
struct Trajectory {
  at::Tensor losses;
  std::vector<at::Tensor> gradients;  ///< of each weight, summed over the steps
  std::vector<at::Tensor> updates;    ///< of each weight, by all steps together
};

/// Made-up rows, from one token to more than the decoder's window. It has no dropout keys.
PackedTokens make_up_batch(int step, at::Device device) {
  std::vector<Encoding> rows;
  for (const int length : {1, 7, 33, 70 + 40 * step}) {
    Encoding& row = rows.emplace_back();
    for (int position = 0; position < length; ++position)
      row.ids.push_back(
          static_cast<std::int32_t>(derive_key(derive_key(step, length), position) % check_vocabulary));
    row.token_types.resize(length);
  }
  return pack(rows, {}, device);
}

Trajectory train_briefly(const Architecture& architecture, at::Device device, const Execution& execution) {
  const LanguageModel model(architecture);
  FlatParameters parameters(model.parameters(), device);
  parameters.keep_narrow_copies(execution);
  for (const Parameter& parameter : model.parameters()) {
    for (const NamedTensor& part : split_by_name(parameter, parameter.value))
      initialise(part, parameter.init, 0);
  }
  const at::Tensor first_weights = parameters.values().clone();
  OptimizerConfig adamw;
  adamw.name = OptimizerName::adamw;
  adamw.betas = {0.9, 0.99};
  adamw.eps = 1e-2;  // so large that the rounding of a gradient near 0 does not decide its update
  Optimizer optimizer(adamw, parameters, *execution.kernels);

  std::vector<at::Tensor> losses;
  const at::Tensor gradient_sum = at::zeros_like(first_weights);
  for (int step = 1; step <= check_steps; ++step) {
    activity::tick();
    const PackedTokens tokens = make_up_batch(step, device);
    const at::Tensor rows = at::arange(tokens.ids.size(0), tokens.ids.options());
    const at::Tensor loss = model.score(tokens, rows, tokens.ids.roll(-1), execution).losses.mean();
    loss.mul(check_loss_scale).backward();
    losses.push_back(loss.detach());
    gradient_sum.add_(parameters.gradients());
    optimizer.update([&](const Segment& /*segment*/) {
      return Optimizer::Update{.step = step, .rate = 1e-2, .peak_rate = 1e-2, .divisor = check_loss_scale};
    });
  }
  Trajectory trajectory{at::stack(losses).cpu(), {}, {}};
  for (const NamedTensor& part : parameters.named_views(gradient_sum.cpu()))
    trajectory.gradients.push_back(part.tensor);
  for (const NamedTensor& part : parameters.named_views(parameters.values().sub(first_weights).cpu()))
    trajectory.updates.push_back(part.tensor);
  return trajectory;
}

/// The largest relative error of one tensor, so that large ones cannot hide a small one that is wrong. One
/// that is near 0, as the gradient of a key's bias is, is measured against a tenth of the mean norm.
double relative_error(const std::vector<at::Tensor>& ours, const std::vector<at::Tensor>& expected) {
  std::vector<at::Tensor> errors;
  std::vector<at::Tensor> norms;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    errors.push_back(ours[index].sub(expected[index]).norm());
    norms.push_back(expected[index].norm());
  }
  const at::Tensor sizes = at::stack(norms);
  return at::stack(errors).div(sizes.maximum(sizes.mean().div(10))).max().item<double>();
}

/// The precisions that the device has, each with the relative error that its rounding may cause.
std::vector<std::pair<Precision, double>> precisions_of(const Device& device) {
  if (device.gpu() == nullptr) return {{Precision::fp32, 1e-4}};
  if (!device.has_bf16()) return {{Precision::fp32, 1e-4}, {Precision::amp_fp16, 1e-2}};
  return {{Precision::fp32, 1e-4},
          {Precision::tf32, 1e-2},
          {Precision::amp_fp16, 1e-2},
          {Precision::amp_bf16, 6e-2}};
}

void compare_trajectories(const Trajectory& ours, const Trajectory& expected, double tolerance,
                          CheckResult& result) {
  const std::array errors{relative_error({ours.losses}, {expected.losses}),
                          relative_error(ours.gradients, expected.gradients),
                          relative_error(ours.updates, expected.updates)};
  result.passed = std::ranges::all_of(errors, [&](double error) { return error <= tolerance; });
  result.detail =
      fmt::format("losses off by {:.0e}, gradients by {:.0e}, updates by {:.0e}; the limit is {:.0e}",
                  errors[0], errors[1], errors[2], tolerance);
}

}  // namespace

std::vector<CheckResult> check_device(Device& device) {
  std::vector<CheckResult> results;
  for (const auto& [kind, keys] : check_models) {
    const std::string json =
        fmt::format(R"({{{}, {}, "vocab_size": {}}})", keys, check_sizes, check_vocabulary);
    const Architecture architecture = ModelDescription(json, {}, std::string(kind)).architecture();
    const Trajectory expected = train_briefly(architecture, at::kCPU, {&reference_kernels()});
    for (const auto& [precision, tolerance] : precisions_of(device)) {
      CheckResult& result = results.emplace_back();
      result.name = fmt::format("{} in {}", kind, precision);
      Config config;
      config.fused_kernels = true;
      config.precision = precision;
      try {
        device.set_precision(config);
        compare_trajectories(train_briefly(architecture, device, device.execution()), expected, tolerance,
                             result);
      } catch (const c10::Error& error) {
        result.detail = split(error.msg(), '\n').front();
      }
    }
  }
  return results;
}

}  // namespace lockstep
