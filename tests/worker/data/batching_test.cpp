#include <algorithm>
#include <numeric>
#include <random>

#include <gmock/gmock.h>

#include "worker/data/batch_partitioner.hpp"
#include "worker/data/batch_plan.hpp"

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

TEST(BatchPlans, AMixKeepsItsProportionsAndRepeatsNoRowBeforeItsSourceIsUsedUp) {
  std::mt19937 random(17);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  for (int trial = 0; trial < 60; ++trial) {
    PlanOptions options{.seed = trial, .shuffle = trial % 4 != 0, .drop_last = trial % 3 == 0};
    double whole = 0;
    for (int source = 0; source <= trial % 8; ++source) {
      options.mix.push_back({options.rows, up_to(30), up_to(trial % 2 == 0 ? 9 : 1 << 27)});
      options.rows += options.mix.back().rows;
      whole += static_cast<double>(options.mix.back().weight);
    }
    options.batch_size = up_to(options.rows);
    const BatchPlan plan(options);
    Numbers draws;
    for (std::int64_t number = 0; number < 8; ++number)
      std::ranges::copy(epoch(plan, number), std::back_inserter(draws));
    EXPECT_EQ(std::ssize(draws),
              8 * (options.rows - (options.drop_last ? options.rows % options.batch_size : 0)));

    for (const MixtureComponent& share : options.mix) {
      Numbers times(share.rows);
      std::int64_t count = 0;
      for (double so_far = 0; const std::int64_t row : draws) {
        const std::int64_t own = row - share.first_row;
        if (own >= 0 && own < share.rows) {
          ASSERT_EQ(times[own]++, count++ / share.rows);
        }
        ASSERT_NEAR(static_cast<double>(count), ++so_far * static_cast<double>(share.weight) / whole, 3);
      }
    }
  }
}

TEST(BatchPlans, AMixIsShuffledAnewInEachPassAndReachesAnyStepAtOnce) {
  const auto plan = [](std::int64_t seed, std::int64_t size) {
    return BatchPlan({40, size, seed, true, false, {{0, 20, 1 << 29}, {20, 20, 1 << 29}}});
  };
  EXPECT_EQ(epoch(plan(1, 8), 1), epoch(plan(1, 7), 1));
  EXPECT_NE(epoch(plan(1, 8), 0), epoch(plan(1, 8), 1));
  EXPECT_NE(epoch(plan(1, 8), 0), epoch(plan(2, 8), 0));
  Numbers late = epoch(plan(1, 8), 100'000'000'000'000);
  std::ranges::sort(late);
  EXPECT_EQ(late, first_numbers(40));
}

TEST(BatchPlans, EveryRowIsTrainedOncePerEpochOnAnyLayout) {
  std::mt19937 random(17);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  for (int trial = 0; trial < 100; ++trial) {
    const std::int64_t count = up_to(150);
    const BatchPlan plan({.rows = count, .batch_size = up_to(40), .seed = trial, .shuffle = true});
    const BatchPartitioner partitioner{.world_size = static_cast<int>(up_to(9)),
                                       .micro_batch_size = up_to(12)};
    Numbers trained;
    for (std::int64_t step = 1; step <= plan.steps_per_epoch(); ++step) {
      const Numbers rows = plan.rows_of(trial * plan.steps_per_epoch() + step);
      Numbers lengths(rows.size());
      for (std::int64_t& length : lengths) length = up_to(500);
      for (int rank = 0; rank < partitioner.world_size; ++rank) {
        for (const MicroBatchIndices& hand : partitioner.partition(lengths, rank)) {
          for (const std::int64_t place : hand) trained.push_back(rows[place]);
        }
      }
    }
    std::ranges::sort(trained);
    EXPECT_EQ(trained, first_numbers(count));
  }
}

TEST(BatchPartitioners, EverySampleIsDealtOnceInMicroBatchesWithinTheLimit) {
  std::mt19937 random(17);
  for (int trial = 0; trial < 300; ++trial) {
    Numbers lengths(1 + random() % 40);
    for (std::int64_t& length : lengths)
      length = 1 + static_cast<std::int64_t>(random() % (trial % 2 == 0 ? 20 : 6000));
    BatchPartitioner partitioner{.world_size = 1 + trial % 5, .micro_batch_size = {}};
    if (trial % 3 != 0) partitioner.micro_batch_size = 1 + random() % 9;
    Numbers dealt;
    for (int rank = 0; rank < partitioner.world_size; ++rank) {
      for (const MicroBatchIndices& hand : partitioner.partition(lengths, rank)) {
        EXPECT_FALSE(hand.empty());
        EXPECT_LE(std::ssize(hand), partitioner.micro_batch_size.value_or(40));
        std::ranges::copy(hand, std::back_inserter(dealt));
      }
    }
    std::ranges::sort(dealt);
    EXPECT_EQ(dealt, first_numbers(std::ssize(lengths)));
  }
}

TEST(BatchPartitioners, RanksGetEqualWorkRatherThanEqualCounts) {
  const BatchPartitioner partitioner{.world_size = 2, .micro_batch_size = {}};
  const Numbers lengths{10, 10, 50, 10, 10, 10};
  EXPECT_EQ(partitioner.partition(lengths, 0), (std::vector<MicroBatchIndices>{{2}}));
  EXPECT_EQ(partitioner.partition(lengths, 1), (std::vector<MicroBatchIndices>{{0, 1, 3, 4, 5}}));
}

TEST(BatchPartitioners, AutoKeepsALongRowFromManyShortOnesWhereAttentionPads) {
  Numbers lengths(500, 20);
  lengths[7] = 8192;
  EXPECT_EQ(BatchPartitioner{}.partition(lengths, 0, 32768).size(), 1U);
  const BatchPartitioner padding{.micro_batch_size = {}, .pads_attention = true};
  const std::vector<MicroBatchIndices> hands = padding.partition(lengths, 0, 32768);
  ASSERT_EQ(hands.size(), 2U);
  MicroBatchIndices with_long_row(16);  // 16 x 8,192 is four times the micro-batch's tokens
  std::iota(with_long_row.begin(), with_long_row.end(), 0);
  EXPECT_EQ(hands[0], with_long_row);
  EXPECT_EQ(hands[1].size(), 484U);
}

TEST(BatchPartitioners, KeepPlacesCloseForFlashAttentionAndStillBalance) {
  Numbers lengths;
  for (std::int64_t place = 0; place < 3001; ++place) lengths.push_back(1 + place * place % 509);
  const std::int64_t tokens = std::reduce(lengths.begin(), lengths.end());
  for (const int ranks : {1, 3, 64}) {
    for (const auto size : {std::optional<std::int64_t>(), std::optional<std::int64_t>(47)}) {
      const BatchPartitioner close{.world_size = ranks, .micro_batch_size = size, .keeps_places_close = true};
      Numbers all;
      for (int rank = 0; rank < ranks; ++rank) {
        std::int64_t own = 0;
        for (const MicroBatchIndices& part : close.partition(lengths, rank, 32768)) {
          ASSERT_FALSE(part.empty());
          EXPECT_LE(std::ssize(part), size.value_or(3001));
          EXPECT_LT(part.back() - part.front(), std::max(std::ssize(part), BatchPartitioner::nearby_places));
          for (const std::int64_t place : part) own += lengths[all.emplace_back(place)];
        }
        if (!size) {
          EXPECT_NEAR(static_cast<double>(own * ranks) / static_cast<double>(tokens), 1, 0.04);
        }
      }
      std::ranges::sort(all);
      EXPECT_EQ(all.size(), lengths.size());
      EXPECT_EQ(std::ranges::adjacent_find(all), all.end());
    }
  }
}

TEST(BatchPartitioners, AutoSplitsALargeShareByItsTokens) {
  EXPECT_EQ(BatchPartitioner{}.partition(Numbers(32, 512), 0).size(), 4U);
}

}  // namespace
}  // namespace lockstep
