#include <ATen/ops/ones.h>
#include <gmock/gmock.h>

#include "worker/parameters/parameter_store.hpp"

namespace lockstep {
namespace {

/// One of two ranks, whose peer has the same tensors.
struct MirroredGroup : Group {
  explicit MirroredGroup(int rank) : Group(rank, 2) {}
  Wait all_reduce_async(const at::Tensor& tensor) override {
    return [tensor] { tensor.mul_(2); };
  }
  void broadcast_from(int /*rank*/, const at::Tensor& /*tensor*/) override {}
};

/// Two blocks, a parameter of a second set, a buffer and a frozen tensor.
class ParameterStores : public ::testing::Test {
 protected:
  static Parameter ones_named(std::vector<std::string> names, std::int64_t block) {
    return {.value = at::ones({4}),
            .names = std::move(names),
            .init = {.kind = Init::Kind::given},
            .block = block};
  }
  static std::vector<std::string> names_of(const std::vector<NamedTensor>& views) {
    std::vector<std::string> names(views.size());
    std::ranges::transform(views, names.begin(), &NamedTensor::name);
    return names;
  }

  std::unique_ptr<ParameterStore> make_store(const StoreOptions& options = {}) const {
    return std::make_unique<ParameterStore>(tensors, replicated, options);
  }

  /// The gradients are 1, 2 and 3.
  void step(ParameterStore& store) const {
    const auto sum = [&](int index) { return tensors.trained[index].value.sum().mul(index + 1); };
    store.backward(sum(0).add(sum(1)), /*last=*/false);
    store.backward(sum(2), /*last=*/true);
    store.reduce_gradients();
  }

  ModelTensors tensors{
      .trained = {ones_named({"q", "k"}, 0), ones_named({"v"}, 1), ones_named({"extra"}, -1)},
      .sets = {{0}, {2}},
      .buffers = {{"mean", at::ones({2})}},
      .frozen = {{at::ones({2}), {"table"}, {}}}};
  MirroredGroup group{0};
  Sharding replicated{group};
};

TEST_F(ParameterStores, SumTheGradientsOfAllPassesAndRanksAndGiveEachSetItsNormOnce) {
  const auto store = make_store();
  step(*store);
  const at::Tensor norms = store->gradient_squares().sqrt();
  EXPECT_NEAR(norms[0].item<double>(), std::sqrt(4 * 2 * 2 + 4 * 4 * 4), 1e-5);
  EXPECT_NEAR(norms[1].item<double>(), std::sqrt(4 * 6 * 6), 1e-5);
}

TEST_F(ParameterStores, LeaveTheNormToTheFirstReplica) {
  MirroredGroup second(1);
  const Sharding sharding(second);
  ParameterStore store(tensors, sharding, {});
  step(store);
  EXPECT_EQ(store.gradient_squares().count_nonzero().item<std::int64_t>(), 0);
}

TEST_F(ParameterStores, GiveNoGradientToABlockThatRests) {
  const auto store = make_store();
  store->train_only({false, true});
  step(*store);
  EXPECT_NEAR(store->gradient_squares()[0].item<double>(), 4 * 4 * 4, 1e-5);
}

TEST_F(ParameterStores, SaveABufferAsOfTheLastCommittedStep) {
  const auto store = make_store();
  const at::Tensor& buffer = tensors.buffers[0].tensor;
  const at::Tensor saved = store->model_tensors().at(3).tensor;
  buffer.fill_(2);
  store->commit_step();
  step(*store);
  buffer.fill_(3);
  EXPECT_EQ(saved[0].item<double>(), 2);
  store->discard_step();
  EXPECT_EQ(buffer[0].item<double>(), 2);
  EXPECT_EQ(store->local().gradients().count_nonzero().item<std::int64_t>(), 0);
}

TEST_F(ParameterStores, NameWhatACheckpointHolds) {
  using ::testing::ElementsAre;
  EXPECT_THAT(names_of(make_store()->model_tensors()), ElementsAre("q", "k", "v", "mean", "table"));
  tensors.saves_frozen = false;
  const auto store = make_store({.trains = false});
  EXPECT_THAT(names_of(store->model_tensors()), ElementsAre("q", "k", "v", "mean"));
  EXPECT_THAT(names_of(store->auxiliary_tensors()), ElementsAre("extra"));
}

}  // namespace
}  // namespace lockstep
