#include <gmock/gmock.h>

#include "common/cores.hpp"
#include "common/rank_environment.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep {
namespace {

using ::testing::ElementsAre;

const std::vector<std::vector<int>> four_cores{{0, 4}, {1, 5}, {2, 6}, {3, 7}};

TEST(CoreShares, EachWorkerGetsWholePhysicalCores) {
  const CoreShare second = share_of_cores({four_cores, {}}, 1, 2);
  EXPECT_EQ(second.threads, 2);
  EXPECT_THAT(second.cpus, ElementsAre(2, 6, 3, 7));
}

TEST(CoreShares, AQuotaLowersTheThreadsAndPinsNothing) {
  const CoreShare share = share_of_cores({four_cores, 2}, 0, 2);
  EXPECT_EQ(share.threads, 1);
  EXPECT_TRUE(share.cpus.empty());
}

TEST(CoreShares, MoreWorkersThanCoresGetOneThreadEach) {
  const CoreShare share = share_of_cores({four_cores, {}}, 4, 5);
  EXPECT_EQ(share.threads, 1);
  EXPECT_TRUE(share.cpus.empty());
}

TEST(RankEnvironments, ARankOutsideTheWorldIsRefused) {
  const test::ScopedVariable rank("RANK", "2");
  const test::ScopedVariable size("WORLD_SIZE", "2");
  EXPECT_THAT(test::input_error([] { RankEnvironment::read(); }),
              ::testing::HasSubstr("RANK must be a whole number from 0 to 1, not '2'"));
}

}  // namespace
}  // namespace lockstep
