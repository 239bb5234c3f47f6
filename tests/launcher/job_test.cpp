#include <csignal>

#include <gmock/gmock.h>

#include "launcher/job/coordinator.hpp"

// The decisions about a job, for orders of events that real processes cannot be made to keep.
namespace lockstep::launcher {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const JobRules training{.training = true};

TEST(RunResults, BlameTheCauseAndNotTheVictimThatEndedFirst) {
  const std::vector<ProcessFailure> failures{
      {.name = {0}, .status = 1, .message = "lost", .lost_peer = true, .age = 2},
      {.name = {1}, .signal = SIGKILL, .age = 1},
      {.name = {2}, .signal = SIGKILL, .told_to_stop = true, .killed = true, .age = 3}};
  const RunResult result = judge(failures, training, false);
  EXPECT_THAT(result.finish.error, AllOf(HasSubstr("rank 1 ("), HasSubstr("memory ran out")));
  EXPECT_TRUE(result.may_restart);
}

TEST(RunResults, TakeAWorkerThatASignalReachedFirstForStopped) {
  const std::vector<ProcessFailure> failures{{.name = {0}, .status = 1, .lost_peer = true},
                                             {.name = {1}, .signal = SIGTERM}};
  EXPECT_EQ(judge(failures, training, true).finish.status, 75);
  EXPECT_EQ(judge(failures, training, false).finish.status, 1);
}

WorkerStatus worker_status(int rank, const Activity& activity) {
  return {.name = {rank, "node", 100 + rank}, .activity = activity};
}

std::optional<Hang> after_stall(const std::vector<WorkerStatus>& statuses, double seconds) {
  Watchdog watchdog(60);
  watchdog.hear(0, statuses);
  watchdog.advance(seconds);
  watchdog.hear(0, statuses);
  return watchdog.find_hang();
}

TEST(Watchdogs, NameTheRankThatTheOthersWaitFor) {
  const Activity waiting{.phase = "the all-reduce", .step = 812, .collectives = 9, .waiting = true};
  const std::vector statuses{worker_status(0, waiting), worker_status(1, waiting),
                             worker_status(2, {.phase = "backward", .step = 812, .collectives = 9}),
                             worker_status(3, waiting)};
  EXPECT_FALSE(after_stall(statuses, 59));
  EXPECT_EQ(after_stall(statuses, 60)->message,
            "rank 2 (node, pid 102) made no progress for 60 s in backward of step 812; ranks 0-1, 3 were "
            "waiting for it");
  EXPECT_THAT(
      after_stall(
          {worker_status(0, waiting), worker_status(1, {.phase = "", .collectives = 8, .waiting = true})}, 60)
          ->culprits,
      ElementsAre(1));
  EXPECT_THAT(after_stall({worker_status(0, waiting), worker_status(1, waiting)}, 60)->message,
              HasSubstr("check the network"));
}

/// Rank 1's work per step, beside two ranks that take 1 s for 100 tokens.
std::vector<std::string> warnings_for(const std::function<std::pair<double, int>(int window)>& work) {
  Watchdog watchdog(0);
  std::vector statuses{worker_status(0, {}), worker_status(1, {}), worker_status(2, {})};
  std::vector<std::string> warnings;
  for (int window = 0; window < 20; ++window) {
    for (WorkerStatus& it : statuses) {
      const auto [seconds, tokens] = it.name.rank == 1 ? work(window) : std::pair(1.0, 100);
      it.activity->timed_steps += 10;
      it.activity->busy_seconds += 10 * seconds;
      it.activity->tokens += std::int64_t{10} * tokens;
    }
    watchdog.advance(10);
    watchdog.hear(0, statuses);
    if (const auto warning = watchdog.find_straggler()) warnings.push_back(*warning);
  }
  return warnings;
}

TEST(Watchdogs, WarnOnceOfARankThatIsSteadilySlowerForTheSameWork) {
  EXPECT_THAT(warnings_for([](int) { return std::pair(1.5, 100); }),
              ElementsAre(AllOf(HasSubstr("rank 1 ("), HasSubstr("1.5x"))));
  EXPECT_THAT(warnings_for([](int) { return std::pair(2.0, 200); }), ElementsAre());
  EXPECT_THAT(warnings_for([](int) { return std::pair(0.9, 10); }), ElementsAre());
  EXPECT_THAT(warnings_for([](int window) { return std::pair(window % 4 == 0 ? 1.0 : 3.0, 100); }),
              ElementsAre());
}

class Coordination : public ::testing::Test {
 protected:
  void join(int id) {
    coordinator.admit(id, {"1", "job", "", "host" + std::to_string(id), 1, id == 0 ? 0 : -1, 2, 3});
  }

  /// The orders of one kind that a node has had since the last call.
  template <typename Kind>
  std::vector<Kind> take(int id) {
    std::vector<Kind> found;
    for (const Order& order : std::exchange(orders[id], {})) {
      if (const auto* it = std::get_if<Kind>(&order)) found.push_back(*it);
    }
    return found;
  }

  std::map<int, std::vector<Order>> orders;
  Coordinator coordinator{
      {.min_nodes = 2, .max_nodes = 3, .join_timeout = 600, .last_call = 30, .training = true},
      {[this](int id, const Order& order) { orders[id].push_back(order); }, [] { return Attempt{}; }}};
};

TEST_F(Coordination, WaitsOutTheLastCallOnceEnoughNodesAreThere) {
  join(0);
  coordinator.advance(100);
  join(1);
  coordinator.advance(29);
  EXPECT_TRUE(take<Start>(0).empty());
  coordinator.advance(1);
  EXPECT_EQ(take<Start>(1).at(0).attempt.world_size, 2);
}

TEST_F(Coordination, BlamesALostNodeForTheCrashesThatCameBeforeItsLoss) {
  for (const int id : {0, 1, 2}) join(id);
  coordinator.receive(0, Ended{{{.name = {0}, .status = 1}}, 40});
  coordinator.receive(2, Ended{{{.name = {2}, .status = 1}}});
  take<Start>(2);
  coordinator.lose(1, "silence");
  const Attempt next = take<Start>(2).at(0).attempt;
  EXPECT_THAT((std::vector<std::int64_t>{next.node_rank, next.world_size, next.restarts, next.saved_step}),
              ElementsAre(1, 2, 0, 40));
}

TEST_F(Coordination, DoesNotStopAJobThatIsFinishingForANewNode) {
  for (const int id : {0, 1}) join(id);
  coordinator.advance(30);
  coordinator.receive(1, Ended{});
  coordinator.receive(1, Leaving{SIGTERM});
  EXPECT_EQ(take<Finish>(1).at(0).status, 75);
  join(2);
  coordinator.advance(100);
  EXPECT_TRUE(take<Stop>(0).empty());
  coordinator.receive(0, Ended{});
  EXPECT_EQ(take<Finish>(2).at(0).status, 0);
}

TEST_F(Coordination, TurnsAwayANodeWithAnotherConfigAndGoesOnWaiting) {
  ASSERT_TRUE(coordinator.admit(0, {"1", "job", "", "host0", 1, -1, 2, 3, "", {{"seed", "17"}}}));
  EXPECT_FALSE(coordinator.admit(2, {"1", "job", "", "host2", 1, -1, 2, 3, "", {{"seed", "1"}}}));
  EXPECT_THAT(take<Finish>(2).at(0).error, HasSubstr("seed is 1 on host2"));
  EXPECT_FALSE(coordinator.is_finished());
}

TEST_F(Coordination, GivesUpWhenTooFewNodesAreLeftForTooLong) {
  for (const int id : {0, 1}) join(id);
  coordinator.advance(30);
  coordinator.lose(1, "silence");
  coordinator.receive(0, Ended{{{.name = {0}, .status = 1, .lost_peer = true}}});
  coordinator.advance(599);
  EXPECT_FALSE(coordinator.is_finished());
  coordinator.advance(1);
  EXPECT_THAT(take<Finish>(0).at(0).error,
              AllOf(HasSubstr("only 1 of 2 nodes"), HasSubstr("lost node 1 (host1)")));
}

TEST(Protocol, ANumberThatNoFieldCanHoldIsNoMessage) {
  EXPECT_TRUE(decode_order(R"({"finish": {"status": 6, "error": ""}})"));
  EXPECT_FALSE(decode_order(R"({"finish": {"status": 6e88, "error": ""}})"));
  EXPECT_FALSE(decode_report(R"({"ended": {"failures": [], "saved_step": 9223372036854775808}})"));
}

}  // namespace
}  // namespace lockstep::launcher
