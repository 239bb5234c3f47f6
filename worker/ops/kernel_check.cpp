#include "worker/ops/kernel_check.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>

#include "worker/ops/attention.hpp"
#include "worker/ops/linear.hpp"
#include "worker/ops/rotary.hpp"
#include "worker/ops/upload.hpp"
#include "worker/ops/vocabulary_loss.hpp"

// Inputs are made and compared on the host, as a GPU takes long to load each of LibTorch's kernels.
namespace lockstep {
namespace {

constexpr std::int64_t check_rows = 41;
/// Two warps, so that a row's threads must wait for each other.
constexpr std::int64_t check_columns = 264;

/// One side of a comparison. Both draw the same inputs.
class CheckSide {
 public:
  CheckSide(const Kernels& table, at::Device device, at::ScalarType type, at::ScalarType rounded_to)
      : kernels(table), pass{&table, {}, type}, device_(device), rounded_to_(rounded_to) {
    pass.dropout_keys = ids(std::int64_t{1} << 31);
  }

  /// Values that the type of the products holds exactly.
  at::Tensor constant(at::IntArrayRef shape, at::ScalarType type = at::kFloat, double scale = 1) {
    return at::randn(shape, generator_).mul_(scale).to(rounded_to_).to(type).to(device_);
  }
  /// The same, and its gradient is compared.
  at::Tensor input(at::IntArrayRef shape, at::ScalarType type = at::kFloat, double scale = 1) {
    return inputs_.emplace_back(constant(shape, type, scale).requires_grad_(true));
  }
  at::Tensor operand(std::int64_t columns) { return input({check_rows, columns}, pass.product_type); }
  at::Tensor ids(std::int64_t limit) const {
    return at::arange(check_rows, at::kLong).mul_(99'991).remainder_(limit).to(device_);
  }
  at::Tensor offsets(const std::vector<std::int64_t>& host) const {
    return upload(std::vector<std::int32_t>(host.begin(), host.end()), device_);
  }
  bool is_reference() const { return &kernels == &reference_kernels(); }

  /// The outputs and then the inputs' gradients, on the host.
  Tensors results(const Tensors& outputs) {
    Tensors differentiable;
    Tensors gradients;
    for (const at::Tensor& output : outputs) {
      if (!output.requires_grad()) continue;
      differentiable.push_back(output);
      gradients.push_back(constant(output.sizes(), output.scalar_type()));
    }
    if (!differentiable.empty()) backward_from(differentiable, gradients);
    Tensors all = outputs;
    for (const at::Tensor& leaf : inputs_) all.push_back(leaf.grad());
    for (at::Tensor& result : all) result = result.detach().cpu().to(at::kFloat);
    return all;
  }

  const Kernels& kernels;
  Pass pass;

 private:
  at::Device device_;
  at::ScalarType rounded_to_;
  at::Generator generator_ = at::detail::createCPUGenerator(1);
  Tensors inputs_;
};

/// A width of each kind that has a kernel of its own: odd, usual, and with two lanes to a thread.
Tensors check_residual_norm(CheckSide& side) {
  using Stream = ResidualStep::Stream;
  Tensors outputs;
  for (const auto& [rows, columns] : {std::array<std::int64_t, 2>{2, 13}, {5, check_columns}, {1, 4104}}) {
    Pass pass = side.pass;
    pass.dropout_keys = pass.dropout_keys.slice(0, 0, rows);
    const auto vector = [&] { return side.input({columns}); };
    const auto matrix = [&](at::ScalarType type) { return side.input({rows, columns}, type); };
    const Hidden after = side.kernels.residual_norm({{matrix(pass.product_type), vector()},
                                                     {0.25, 1},
                                                     matrix(at::kFloat),
                                                     {vector(), vector(), 1e-5},
                                                     Stream::norm,
                                                     true},
                                                    pass);
    const Hidden before = side.kernels.residual_norm(
        {{matrix(pass.product_type)}, {}, after.stream, {vector(), {}, 1e-5, true}, Stream::sum, true}, pass);
    outputs.insert(outputs.end(), {after.operand, before.stream, before.operand});
  }
  return outputs;
}

Tensors check_activations(CheckSide& side) {
  constexpr std::int64_t columns = 24;
  Tensors outputs;
  for (const Activation kind :
       {Activation::gelu, Activation::gelu_tanh, Activation::relu, Activation::silu}) {
    const Biased x{side.operand(columns), side.input({columns})};
    outputs.push_back(
        side.kernels.activate(x, kind, kind == Activation::silu ? side.operand(columns) : at::Tensor()));
  }
  return outputs;
}

Tensors check_rotation(CheckSide& side) {
  const Rotation angles{side.constant({check_rows, 8}), side.constant({check_rows, 8})};
  return {rotate(side.operand(48).clone(), angles, 2, side.pass)};
}

Tensors check_linear(CheckSide& side) {
  const std::array layers{Affine{Weight(side.input({16, 24})), side.input({16})},
                          Affine{Weight(side.input({24, 8}), /*transposed=*/true)}};
  return linear(side.operand(24), layers, side.pass);
}

Tensors check_vocabulary_loss(CheckSide& side) {
  constexpr std::int64_t vocabulary = check_columns + 3;
  const Affine decoder{Weight(side.input({vocabulary, 8}, at::kFloat, 0.3)), side.input({vocabulary})};
  return {
      vocabulary_loss(side.operand(8), decoder.weight, decoder.bias, side.ids(vocabulary), side.pass).losses};
}

Tensors check_embedding(CheckSide& side) {
  const std::array lookups{Lookup{side.input({9, 16}), side.ids(9), 3},
                           Lookup{side.input({2, 16}), side.ids(1)}};
  return {embedding(lookups, side.pass)};
}

const std::vector<std::int64_t>& check_offsets() {
  static const std::vector<std::int64_t> offsets{0, 1, 12, check_rows};
  return offsets;
}

Tensors check_pooling(CheckSide& side) {
  PackedTokens tokens;
  tokens.offsets = check_offsets();
  tokens.device_offsets = side.offsets(tokens.offsets);
  return {side.kernels.pool(side.input({check_rows, 16}), tokens, Reduction::mean),
          side.kernels.pool(side.input({check_rows, 16}), tokens, Reduction::max)};
}

/// Two heads of 64, which share their keys and values.
AttentionLayout check_layout(const CheckSide& side, const std::vector<std::int64_t>& offsets,
                             AttentionMask mask) {
  const at::Tensor sent = side.offsets(offsets);
  return {offsets, offsets, 2, sent, sent, 1, mask};
}

Tensors check_attention(CheckSide& side) {
  const auto attend = [&](AttentionMask mask, const Dropout& dropout) {
    const at::Tensor query = side.operand(128);
    return attention(query, side.operand(128), check_layout(side, check_offsets(), mask), dropout, side.pass);
  };
  return {attend({.causal = true}, {}), attend({.alibi = true}, {0.25, 2})};
}

/// The last sample's output and gradients among the others, less the same when it is alone. In the reference
/// that is zero.
Tensors check_attention_dropout(CheckSide& side) {
  const std::int64_t last = check_offsets()[2];
  const auto matrix = [&] { return side.constant({check_rows, 128}, side.pass.product_type, 0.5); };
  const Tensors given{matrix(), matrix(), matrix()};
  const auto attend = [&](std::int64_t first, AttentionLayout layout, std::vector<std::int64_t> places) {
    layout.places = {7, std::move(places)};
    Pass pass = side.pass;
    pass.dropout_keys = pass.dropout_keys.slice(0, first);
    const auto leaf = [&](int index) { return given[index].slice(0, first).detach().requires_grad_(true); };
    const Tensors inputs{leaf(0), leaf(1)};
    const at::Tensor output = attention(inputs[0], inputs[1], layout, {0.5, 3}, pass);
    backward_from({output}, {given[2].slice(0, first)});
    return at::cat({output.detach().cpu(), inputs[0].grad().cpu(), inputs[1].grad().cpu()}, 1)
        .slice(0, last - first);
  };
  return {attend(0, check_layout(side, check_offsets(), {}), {2, 3, 9})
              .sub(attend(last, check_layout(side, {0, check_rows - last}, {}), {9}))};
}

Tensors check_gradient_norm(CheckSide& side) { return {side.kernels.row_norms(side.constant({9, 1024}))}; }

Tensors check_adam(CheckSide& side) {
  constexpr std::int64_t count = 2056;
  const at::Tensor values = side.constant({count});
  const at::Tensor gradients = side.constant({count});
  const at::Tensor firsts = side.constant({count}, at::kFloat, 0);
  const at::Tensor seconds = side.constant({count}, at::kFloat, 0);
  if (side.is_reference()) {
    at::_fused_adamw_(values, gradients.div(4), firsts, seconds, {}, at::zeros({}).add_(2), 0.5, 0.9, 0.5,
                      0.1, 1e-3,
                      /*amsgrad=*/false, /*maximize=*/false);
    return {values, values, firsts, seconds, gradients.zero_()};
  }
  const bool writes_narrow = side.kernels.keeps_narrow_weights();
  const at::Tensor narrow = writes_narrow ? values.new_empty({count}, side.pass.product_type) : at::Tensor();
  side.kernels.adam()({values, gradients, firsts, seconds, /*step=*/2, /*rate=*/0.5, 0.9, 0.5, /*eps=*/1e-3,
                       /*decay=*/0.1, /*decoupled=*/true, /*divisor=*/4, narrow});
  return {values, writes_narrow ? narrow : values, firsts, seconds, gradients};
}

/// The second step reads what the first has encoded. None of these few moments is within rounding of the
/// border between two codes.
Tensors check_adam_8bit(CheckSide& side) {
  constexpr std::int64_t blocks = 3;
  const at::Tensor values = side.constant({blocks * 256}, at::kFloat, 0);
  const auto codes = [&] { return side.constant({blocks * 256}, at::kByte, 0); };
  const auto scales = [&] { return side.constant({blocks}, at::kFloat, 0); };
  AdamUpdate update{.values = values,
                    .gradients = {},
                    .first_moments = codes(),
                    .second_moments = codes(),
                    .step = 1,
                    .rate = 0.5,
                    .beta1 = 0.5,
                    .beta2 = 0.75,
                    .eps = 1,
                    .decay = 0.125,
                    .decoupled = true,
                    .divisor = 2,
                    .first_scales = scales(),
                    .second_scales = scales()};
  if (side.kernels.keeps_narrow_weights())
    update.narrow_values = values.new_empty(values.sizes(), side.pass.product_type);
  for (; update.step <= 2; ++update.step) {
    update.gradients = side.constant(values.sizes());
    side.kernels.adam_8bit(update);
  }
  return {values, update.narrow_values.defined() ? update.narrow_values : values, update.gradients,
          update.first_scales, update.second_scales};
}

Tensors check_nf4(CheckSide& side) {
  constexpr std::int64_t blocks = 35;
  const at::Tensor scales = side.constant({blocks});
  const at::Tensor codes =
      at::arange(blocks * 32).mul_(37).to(at::kByte).view({blocks, 32}).to(scales.device());
  return {side.kernels.decode_nf4({codes, scales}, at::kBFloat16, side.pass.product_type)};
}

using Check = Tensors (*)(CheckSide&);
constexpr std::array<std::pair<const char*, Check>, 13> checks{
    {{"residual_norm", check_residual_norm},
     {"activation", check_activations},
     {"rotary", check_rotation},
     {"linear", check_linear},
     {"vocabulary_loss", check_vocabulary_loss},
     {"embedding", check_embedding},
     {"pooling", check_pooling},
     {"attention", check_attention},
     {"attention_dropout", check_attention_dropout},
     {"gradient_norm", check_gradient_norm},
     {"adam", check_adam},
     {"adam_8bit", check_adam_8bit},
     {"decode_nf4", check_nf4}}};

/// The largest difference in any result, as a share of that result's largest value or of 1. A NaN stays.
double largest_error(const Tensors& ours, const Tensors& expected) {
  at::Tensor worst = at::zeros({});
  for (std::size_t i = 0; i < expected.size(); ++i)
    worst = worst.maximum(ours[i].sub(expected[i]).abs().max().div(expected[i].abs().max().clamp_min(1)));
  return worst.item<double>();
}

double tolerance_of(at::ScalarType type) {
  if (type == at::kBFloat16) return 4e-2;
  return type == at::kHalf || at::globalContext().allowTF32CuBLAS() ? 1e-2 : 1e-4;
}

}  // namespace

std::vector<std::string> find_wrong_kernels(const Execution& execution, at::Device device) {
  const at::AutoGradMode records(true);
  const at::ScalarType type = execution.product_type;
  std::vector<std::string> wrong;
  for (const auto& [name, check] : checks) {
    CheckSide reference(reference_kernels(), at::kCPU, at::kFloat, type);
    CheckSide ours(*execution.kernels, device, type, type);
    const double error = largest_error(ours.results(check(ours)), reference.results(check(reference)));
    if (!(error <= tolerance_of(type)))
      wrong.push_back(c10::str(name, " is off by ", error, " where rounding explains ", tolerance_of(type)));
  }
  return wrong;
}

}  // namespace lockstep
