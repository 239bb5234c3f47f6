#include "worker/ops/vocabulary_loss.hpp"

#include "tests/worker/ops/ops_fixture.hpp"
#include "worker/ops/linear.hpp"

namespace lockstep::test {
namespace {

TEST_F(Ops, TheVocabularyLossMatchesCrossEntropy) {
  // The last has two chunks, of which backward computes one again.
  for (const auto& [rows, vocabulary] : {std::pair{1, 1}, {7, 263}, {700, 24'985}}) {
    const at::Tensor targets = at::randint(vocabulary, {rows}, at::kLong);
    if (rows == 700) targets.slice(0, 0, 4).copy_(at::tensor({0, 127, 128, 24'984}, at::kLong));
    const Tensors inputs{at::randn({rows, 5}), at::randn({vocabulary, 5}), at::randn({vocabulary})};
    for (const bool fused : {true, false}) {
      expect_same(
          [&](const Tensors& in) {
            return vocabulary_loss(in[0], Weight(in[1]), in[2], targets, {kernels_for(fused), {}}).losses;
          },
          [&](const Tensors& in) { return plain_losses(in, targets); }, inputs);
    }
  }
}

TEST_F(Ops, TheVocabularyLossSharesItsWeightWithTheEmbedding) {
  const at::Tensor ids = at::randint(37, {50}, at::kLong);
  const at::Tensor targets = ids.roll(1);
  for (const bool fused : {true, false}) {
    for (const auto& [type, tolerance] :
         {std::pair{at::kFloat, 1e-5}, {at::kHalf, 2e-3}, {at::kBFloat16, 2e-2}}) {
      const Pass pass{kernels_for(fused), {}, type};
      expect_same(
          [&](const Tensors& in) {
            at::Tensor losses = vocabulary_loss(embedding(std::array{Lookup{in[0], ids}}, pass),
                                                Weight(in[0]), {}, targets, pass)
                                    .losses;
            EXPECT_EQ(losses.scalar_type(), at::kFloat);
            return losses;
          },
          [&](const Tensors& in) { return plain_losses({in[0].index_select(0, ids), in[0]}, targets); },
          {at::randn({37, 6})}, at::kFloat, tolerance);
    }
  }
}

TEST_F(Ops, TheVocabularyLossLeavesAFrozenWeight) {
  const at::Tensor weight = frozen(at::randn({37, 6}));
  const at::Tensor targets = at::randint(37, {9}, at::kLong);
  expect_same(
      [&](const Tensors& in) { return vocabulary_loss(in[0], Weight(weight), in[1], targets, {}).losses; },
      [&](const Tensors& in) { return plain_losses({in[0], weight.to(at::kDouble), in[1]}, targets); },
      {at::randn({9, 6}), at::randn({37})});
  EXPECT_TRUE(weight.grad().eq(1).all().item<bool>());
}

TEST_F(Ops, AHitIsTheFirstOfTheLargestLogits) {
  // Hidden state i picks column i of the weight as its logits. Ties are near each other and far apart.
  const at::Tensor weight = at::randn({24'985, 4});
  for (const auto& [token, column] :
       {std::pair{3, 0}, {700, 0}, {900, 1}, {2000, 1}, {24'984, 2}, {5000, 3}, {5001, 3}})
    weight[token][column] = 9;
  const at::Tensor columns = at::tensor({0, 0, 1, 1, 2, 2, 3, 3, 3, 0}, at::kLong).repeat({70});
  const at::Tensor targets =
      at::tensor({3, 700, 900, 2000, 24'984, 0, 5000, 5001, 3, 5000}, at::kLong).repeat({70});
  const at::Tensor hidden = columns.unsqueeze(1).eq(at::arange(4)).to(at::kFloat);
  const at::Tensor expected = at::tensor({1, 0, 1, 0, 1, 0, 1, 0, 0, 0}, at::kFloat).repeat({70});
  for (const bool fused : {true, false})
    EXPECT_TRUE(
        vocabulary_loss(hidden, Weight(weight), {}, targets, {kernels_for(fused), {}}).hits.equal(expected));
}

TEST_F(Ops, TheVocabularyLossCountsUnlikelyTokensAndPassesOnANan) {
  const at::Tensor weight = at::ones({50'257, 1}).mul(-17);  // each is below the rounding of a sum of 1
  weight[0] = 0;
  const at::Tensor hidden = at::tensor({1.0F, -1e4F, NAN}).unsqueeze(1);
  const at::Tensor losses =
      vocabulary_loss(hidden, Weight(weight), {}, at::tensor({0, 0, 0}, at::kLong), {}).losses;
  EXPECT_NEAR(losses[0].item<double>(), std::log1p(50'256 * std::exp(-17)), 3e-6);
  EXPECT_NEAR(losses[1].item<double>(), 17e4 + std::log(50'256), 0.02);
  EXPECT_TRUE(losses[2].isnan().item<bool>());
}

// All the logits would take 201 MB.
TEST_F(Ops, TheVocabularyLossHoldsOnlyAPartOfTheLogits) {
  const at::Tensor targets = at::randint(50'257, {1000}, at::kLong);
  const MemoryBudget budget = allow_megabytes(70);
  const Tensors results = differentiate(
      [&](const Tensors& in) { return vocabulary_loss(in[0], Weight(in[1]), {}, targets, {}).losses; },
      {at::randn({1000, 2}), at::ones({50'257, 2})}, at::kFloat);
  EXPECT_LT(results[0].sub(std::log(50'257)).abs().max().item<double>(), 1e-5);
}

TEST_F(Ops, TheVocabularyLossRefusesATargetThatIsNoToken) {
  for (const std::int64_t target : {-1, 5})
    EXPECT_THROW(vocabulary_loss(at::ones({1, 2}), Weight(at::ones({5, 2})), {}, at::tensor({target}), {}),
                 c10::Error);
}

}  // namespace
}  // namespace lockstep::test
