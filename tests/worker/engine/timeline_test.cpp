#include "worker/engine/timeline.hpp"

#include "tests/worker/data/loading.hpp"

#include "worker/data/selection.hpp"
#include "worker/engine/save_clock.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;

/// Ten rows of five tokens, in batches of 4, 4 and 2.
class Timelines : public test::Loading {
 protected:
  Timeline lasting(const char* duration) const {
    return {*parse_time(duration), plan,
            [&](std::int64_t tokens) { return steps_for_tokens(store, plan, tokens); }};
  }

  /// The steps, after `start`, at which an interval fires in a run of three epochs.
  std::vector<std::int64_t> firings(const char* interval, std::int64_t start = 0) const {
    const auto at = [](std::int64_t step) {
      const std::int64_t samples = step / 3 * 10 + step % 3 * 4;
      return Progress{step, samples, 5 * samples};
    };
    const Timeline timeline = lasting("3ep");
    Trigger trigger(parse_time(interval), timeline, at(start));
    std::vector<std::int64_t> steps;
    for (std::int64_t step = start + 1; step <= 9; ++step) {
      if (trigger.fires(at(step))) steps.push_back(step);
    }
    return steps;
  }

  BatchPlan plan{{.rows = 10, .batch_size = 4}};
  TokenStore store =
      *load({"train_loader.path=synthetic", "train_loader.max_rows=10", "max_seq_len=5"}).train;
};

TEST_F(Timelines, ARunLastsUntilItsAmountIsReached) {
  EXPECT_EQ(lasting("2ep").total_steps(), 6);
  EXPECT_EQ(lasting("0.5ep").total_steps(), 2);
  EXPECT_EQ(lasting("20sp").total_steps(), 6);
  EXPECT_EQ(lasting("25sp").total_steps(), 8);
  EXPECT_EQ(lasting("5000000001tok").total_steps(), 300000001);
}

TEST(SaveClocks, WaitTenMinutesAfterAnySaveOrUntilItCostsUnderThreePercent) {
  SaveClock clock;
  EXPECT_FALSE(clock.is_due(599));
  EXPECT_TRUE(clock.is_due(600));
  clock.note_save(100, 110);
  EXPECT_FALSE(clock.is_due(709));
  EXPECT_TRUE(clock.is_due(710));
  clock.note_save(940, 1000);
  EXPECT_FALSE(clock.is_due(2999));
  EXPECT_TRUE(clock.is_due(3001));
}

TEST_F(Timelines, AFractionIsRoundedDownButNotByBinaryError) {
  EXPECT_EQ(lasting("100ba").steps_for(*parse_time("0.29dur")), 29);
  EXPECT_EQ(lasting("100ba").steps_for(*parse_time("0.069dur")), 6);
}

TEST_F(Timelines, AnIntervalFiresAtEachMultipleAndAtTheEnd) {
  EXPECT_THAT(firings("4ba"), ElementsAre(4, 8, 9));
  EXPECT_THAT(firings("4ba", 5), ElementsAre(8, 9));
  EXPECT_THAT(firings("1ep"), ElementsAre(3, 6, 9));
  EXPECT_THAT(firings("0.5dur"), ElementsAre(5, 9));
  EXPECT_THAT(firings("12sp"), ElementsAre(4, 7, 9));
  EXPECT_THAT(firings("60tok"), ElementsAre(4, 7, 9));
  EXPECT_THAT(firings("10h"), ElementsAre(9));
  EXPECT_THAT(firings("never"), ElementsAre());
}

}  // namespace
}  // namespace lockstep
