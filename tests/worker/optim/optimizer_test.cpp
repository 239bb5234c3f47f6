#include "worker/optim/optimizer.hpp"

#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <gmock/gmock.h>

#include "worker/optim/clipping.hpp"
#include "worker/optim/schedule.hpp"

namespace lockstep {
namespace {

/// A matrix and a vector of ones.
FlatParameters two_parameters(const FlatOptions& options = {}) {
  const Init given{.kind = Init::Kind::given};
  const std::vector<Parameter> parameters{{at::ones({32, 32}), {"matrix"}, given},
                                          {at::ones({3}), {"vector"}, given}};
  return {parameters, at::kCPU, options};
}

OptimizerConfig optimizer_named(OptimizerName name) {
  return {.name = name, .lr = 0.1, .betas = {0.9, 0.99}, .eps = 1e-3, .weight_decay = 0.2, .momentum = 0.5};
}

/// A weight of 1 after updates with these gradients at the rate 0.1, by PyTorch's formulas. The peak rate is
/// 0.4.
double textbook_weight(OptimizerName name, const std::vector<double>& gradients, double decay) {
  double weight = 1;
  double first = 0;
  double second = 0;
  for (int step = 1; double gradient : gradients) {
    if (name == OptimizerName::adamw || name == OptimizerName::adamw_8bit ||
        name == OptimizerName::decoupled_adamw) {
      weight *= 1 - 0.1 * decay / (name == OptimizerName::decoupled_adamw ? 0.4 : 1);
    } else {
      gradient += decay * weight;
    }
    if (name == OptimizerName::sgd) {
      weight -= 0.1 * (first = 0.5 * first + gradient);
    } else if (name == OptimizerName::adagrad) {
      weight -= 0.1 * gradient / (std::sqrt(second += gradient * gradient) + 1e-3);
    } else {
      first = 0.9 * first + 0.1 * gradient;
      second = 0.99 * second + 0.01 * gradient * gradient;
      weight -=
          0.1 * first / (1 - std::pow(0.9, step)) / (std::sqrt(second / (1 - std::pow(0.99, step))) + 1e-3);
    }
    ++step;
  }
  return weight;
}

double last_value_of(const FlatParameters& parameters, std::size_t index) {
  return parameters.segments()[index].parameter.value.flatten()[-1].item<double>();
}

TEST(Optimizers, FollowTheirFormulasAndSpareVectorsTheDecayOnRequest) {
  const std::vector<double> gradients{0.5, -2, 0.25};
  for (const std::string_view name : choice_names(OptimizerName{})) {
    for (const Kernels* kernels : {&cpu_kernels(), &reference_kernels()}) {
      SCOPED_TRACE(name);
      OptimizerConfig config = optimizer_named(parse_choice<OptimizerName>(name).value());
      config.filter_bias_norm_wd = true;
      const FlatParameters parameters = two_parameters();
      Optimizer optimizer(config, parameters, *kernels);
      for (std::int64_t step = 1; step <= 3; ++step) {
        for (const NamedTensor& it : parameters.named_views(parameters.gradients()))
          it.tensor.fill_(4 * gradients[step - 1]);
        optimizer.update(
            [&](const Segment& /*segment*/) { return Optimizer::Update{step, 0.1, 0.4, /*divisor=*/4}; });
        EXPECT_EQ(parameters.gradients().count_nonzero().item<std::int64_t>(), 0);
      }
      EXPECT_NEAR(last_value_of(parameters, 0), textbook_weight(config.name, gradients, 0.2), 1e-6);
      EXPECT_NEAR(last_value_of(parameters, 1), textbook_weight(config.name, gradients, 0), 1e-6);
    }
  }
}

TEST(Optimizers, ChangeOnlyTheirSliceAndOnlyWhatThePlanNames) {
  for (const bool is_sliced : {true, false}) {
    // Each parameter is in one slice.
    const FlatParameters parameters =
        two_parameters(is_sliced ? FlatOptions{.slice = 1, .slices = 2} : FlatOptions{});
    Optimizer optimizer(optimizer_named(OptimizerName::adamw), parameters, cpu_kernels());
    parameters.gradients().fill_(1);
    optimizer.update([&](const Segment& segment) {
      return is_sliced || segment.offset > 0 ? std::optional(Optimizer::Update{1, 0.1, 0.4}) : std::nullopt;
    });
    EXPECT_EQ(last_value_of(parameters, 0), 1);
    EXPECT_NEAR(last_value_of(parameters, 1), textbook_weight(OptimizerName::adamw, {1}, 0.2), 1e-6);
    EXPECT_EQ(parameters.gradients().count_nonzero().item<std::int64_t>(), 0);
  }
}

/// A table, a vector, and three matrices in two blocks.
std::vector<Parameter> five_parameters() {
  return {{.value = placeholder({70, 64}), .names = {"table"}, .init = {}, .is_table = true},
          {.value = placeholder({3}), .names = {"bias"}, .init = {}, .block = 0},
          {.value = placeholder({134, 65}), .names = {"key", "value"}, .init = {}, .block = 0},
          {.value = placeholder({120, 64}), .names = {"small", "too"}, .init = {}, .block = 0},
          {.value = placeholder({64, 64}), .names = {"last"}, .init = {}, .block = 1}};
}

TEST(Optimizers, InEightBitsSpareTablesAndSmallTensorsAndGiveTheSameBitsInAnySlices) {
  const at::Tensor gradients = at::randn({3, 1 << 15});
  const auto train = [&](FlatOptions options) {
    std::map<std::string, at::Tensor> saved;
    for (; options.slice < options.slices; ++options.slice) {
      const FlatParameters parameters(five_parameters(), at::kCPU, options);
      Optimizer optimizer(optimizer_named(OptimizerName::adamw_8bit), parameters, cpu_kernels());
      for (std::int64_t step = 1; step <= 3; ++step) {
        for (const Piece& it : parameters.owned_pieces(parameters.gradients()))
          it.values.copy_(gradients[step - 1].narrow(0, it.first, it.values.numel()));
        optimizer.update([&](const Segment& /*segment*/) { return Optimizer::Update{step, 0.1, 0.1}; });
      }
      for (const auto& pieces : {optimizer.state().pieces(), parameters.owned_pieces(parameters.values())}) {
        for (const Piece& it : pieces) {
          at::Tensor& joined = saved.try_emplace(it.name, it.values.narrow(0, 0, 0)).first->second;
          EXPECT_EQ(it.first, joined.numel()) << it.name;
          joined = at::cat({joined, it.values});
        }
      }
    }
    return saved;
  };
  const auto expected = train({});
  for (const char* name : {"table.exp_avg", "bias.exp_avg", "too.exp_avg_sq", "last.exp_avg.codes"})
    EXPECT_TRUE(expected.contains(name)) << name;
  EXPECT_FALSE(expected.contains("key.exp_avg"));
  EXPECT_EQ(expected.at("key.exp_avg_sq.absmax").numel(), 35);
  for (const int slices : {2, 3, 7}) {
    for (const bool shards_blocks : {false, true}) {
      for (const auto& [name, tensor] :
           train({.slices = slices, .shards_blocks = shards_blocks, .bucket_bytes = 20'000}))
        EXPECT_TRUE(tensor.equal(expected.at(name))) << name << slices << shards_blocks;
    }
  }
}

TEST(Clipping, BoundsTheUnscaledGradientsByNormByValueOrByTheWeights) {
  const auto clipped = [](ClippingType type, double threshold) {
    const FlatParameters parameters = two_parameters();
    const at::Tensor gradient = parameters.named_views(parameters.gradients())[0].tensor.fill_(3 * 8);
    const double divisor = clip_gradients({true, type, threshold}, parameters, 0, /*norm=*/3 * 32,
                                          /*loss_scale=*/8, *make_lone_group());
    return gradient[5][5].item<double>() / divisor;
  };
  EXPECT_NEAR(clipped(ClippingType::norm, 16), 0.5, 1e-6);
  EXPECT_NEAR(clipped(ClippingType::norm, 1000), 3, 1e-6);
  EXPECT_NEAR(clipped(ClippingType::value, 2), 2, 1e-6);
  EXPECT_NEAR(clipped(ClippingType::adaptive, 0.25), 0.25, 1e-6);
}

TEST(Schedules, WarmUpFromZeroAndThenDecayTowardsTheirFinalShare) {
  const auto rates = [](SchedulerName name) {
    const Schedule schedule{{.name = name, .t_warmup = {}, .t_decay = {}, .alpha_f = 0.25}, 8, 2, 6, 2};
    return std::vector{schedule.rate(1), schedule.rate(2), schedule.rate(3), schedule.rate(5),
                       schedule.rate(6)};
  };
  const auto are = [](const std::vector<double>& expected) {
    return ::testing::Pointwise(::testing::DoubleNear(1e-9), expected);
  };
  EXPECT_THAT(rates(SchedulerName::constant_with_warmup), are({0, 4, 8, 8, 8}));
  EXPECT_THAT(rates(SchedulerName::linear_decay_with_warmup), are({0, 4, 8, 5, 3.5}));
  EXPECT_THAT(rates(SchedulerName::cosine_with_warmup), are({0, 4, 8, 5, 5 - 3 * std::sqrt(0.5)}));
  EXPECT_THAT(rates(SchedulerName::warmup_stable_decay), are({0, 4, 8, 8, 5}));
  EXPECT_THAT(rates(SchedulerName::exponential), are({0, 4, 8, 4, std::sqrt(8)}));
}

TEST(Optimizers, GiveLibTorchNoRangeThatAnIntCannotIndex) {
  using ::testing::FieldsAre;
  constexpr std::int64_t most = 1 << 30;
  const std::vector<Optimizer::Range> ranges{{0, 64}, {128, 128 + 2 * most + 64}};
  EXPECT_THAT(Optimizer::cut_for_libtorch(ranges),
              ::testing::ElementsAre(FieldsAre(0, 64), FieldsAre(128, 128 + most),
                                     FieldsAre(128 + most, 128 + 2 * most),
                                     FieldsAre(128 + 2 * most, 128 + 2 * most + 64)));
}

}  // namespace
}  // namespace lockstep
