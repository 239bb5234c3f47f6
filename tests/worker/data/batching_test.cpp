#include <algorithm>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "worker/data/batch_plan.hpp"
#include "worker/data/dealer.hpp"

namespace lockstep {
namespace {

using Numbers = std::vector<std::int64_t>;

Numbers first_numbers(std::int64_t count) {
  Numbers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

Numbers epoch(const BatchPlan& plan, std::int64_t number) {
  Numbers rows;
  for (std::int64_t step = 1; step <= plan.steps_per_epoch(); ++step) {
    std::ranges::copy(plan.rows_of(number * plan.steps_per_epoch() + step), std::back_inserter(rows));
  }
  return rows;
}

TEST(BatchPlans, EveryRowComesOncePerEpoch) {
  for (const std::int64_t rows : {1, 2, 7, 13, 64, 65, 1000, 4097}) {
    const BatchPlan plan({.rows = rows, .batch_size = 12, .seed = rows, .shuffle = true});
    for (const std::int64_t number : {0, 1, 1000000}) {
      Numbers seen = epoch(plan, number);
      std::ranges::sort(seen);
      EXPECT_EQ(seen, first_numbers(rows));
    }
  }
}

TEST(BatchPlans, TheOrderDependsOnSeedAndEpochButNotOnTheBatchSize) {
  const auto order = [](std::int64_t seed, std::int64_t number, std::int64_t size) {
    return epoch(BatchPlan({.rows = 100, .batch_size = size, .seed = seed, .shuffle = true}), number);
  };
  EXPECT_EQ(order(1, 0, 8), order(1, 0, 7));
  EXPECT_NE(order(1, 0, 8), order(2, 0, 8));
  EXPECT_NE(order(1, 0, 8), order(1, 1, 8));
}

TEST(BatchPlans, EveryRowIsEquallyLikelyInEveryPlace) {
  const BatchPlan plan({.rows = 5, .batch_size = 5, .seed = 17, .shuffle = true});
  Numbers counts(25);
  for (std::int64_t step = 1; step <= 5000; ++step) {
    for (std::int64_t place = 0; const std::int64_t row : plan.rows_of(step)) ++counts[row * 5 + place++];
  }
  for (const std::int64_t count : counts) EXPECT_LT(std::abs(count - 1000), 115);  // four deviations
}

TEST(BatchPlans, WithoutShufflingRowsComeInFileOrder) {
  EXPECT_EQ(epoch(BatchPlan({.rows = 10, .batch_size = 4}), 3), first_numbers(10));
  EXPECT_EQ(epoch(BatchPlan({.rows = 10, .batch_size = 4, .drop_last = true}), 3), first_numbers(8));
}

TEST(Dealers, EverySampleIsDealtOnceInMicroBatchesWithinTheLimit) {
  std::mt19937 random(17);
  for (int trial = 0; trial < 300; ++trial) {
    Numbers lengths(1 + random() % 40);
    for (std::int64_t& length : lengths)
      length = 1 + static_cast<std::int64_t>(random() % (trial % 2 == 0 ? 20 : 6000));
    Dealer dealer{.world_size = 1 + trial % 5, .micro_batch_size = {}};
    if (trial % 3 != 0) dealer.micro_batch_size = 1 + random() % 9;
    Numbers dealt;
    for (int rank = 0; rank < dealer.world_size; ++rank) {
      for (const Hand& hand : dealer.deal(lengths, rank)) {
        EXPECT_FALSE(hand.empty());
        EXPECT_LE(std::ssize(hand), dealer.micro_batch_size.value_or(40));
        std::ranges::copy(hand, std::back_inserter(dealt));
      }
    }
    std::ranges::sort(dealt);
    EXPECT_EQ(dealt, first_numbers(std::ssize(lengths)));
  }
}

TEST(Dealers, RanksGetEqualWorkRatherThanEqualCounts) {
  const Dealer dealer{.world_size = 2, .micro_batch_size = {}};
  const Numbers lengths{10, 10, 50, 10, 10, 10};
  EXPECT_EQ(dealer.deal(lengths, 0), (std::vector<Hand>{{2}}));
  EXPECT_EQ(dealer.deal(lengths, 1), (std::vector<Hand>{{0, 1, 3, 4, 5}}));
}

TEST(Dealers, AutoSplitsALargeShareByItsTokens) { EXPECT_EQ(Dealer{}.deal(Numbers(32, 512), 0).size(), 4U); }

}  // namespace
}  // namespace lockstep
