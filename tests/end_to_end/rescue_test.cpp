#include <csignal>

#include <spdlog/fmt/fmt.h>

#include "tests/end_to_end/training.hpp"

// The drill shows that a rescued run is the same run. These are about where the step goes.
namespace lockstep::test {
namespace {

class Rescues : public Training {
 protected:
  /// Returns the output of a job of two workers whose rank 0 is killed in training.
  std::string lose_rank_zero(const Words& arguments) const {
    Job job(scratch.path(), command(endless + workers(2) + arguments));
    EXPECT_TRUE(reaches(last_step() + 5));
    ::kill(job.worker(0).value(), SIGKILL);
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, 1) << outcome.output;
    return outcome.output;
  }
  /// Returns the output of a job of one worker that is stopped in training.
  std::string go_on(const Words& arguments) const {
    Job job(scratch.path(), command(endless + arguments));
    EXPECT_TRUE(job.prints("samples/s")) << job.output();
    job.send(SIGTERM);
    return job.wait().output;
  }

  const Words endless{"max_duration=100000ep", "save_interval=never"};
};

TEST_F(Rescues, TheLossOfRankZeroCostsNoStepAndLeavesAnOrdinaryCheckpoint) {
  fs::permissions(scratch / "bert", fs::perms::owner_all);
  lose_rank_zero({});
  const auto step = static_cast<std::int64_t>(last_step());
  ASSERT_THAT(checkpoints(), ElementsAre(step));
  EXPECT_FALSE(fs::exists(scratch / "run/.rescued"));
  const fs::perms given =
      fs::status(RunFolder(scratch / "run").checkpoint(step) / "model.safetensors").permissions();
  EXPECT_EQ(given & fs::perms::others_all, fs::perms::none) << "as the model was private";
  EXPECT_THAT(go_on({}),
              AllOf(HasSubstr(fmt::format("Resuming after step {} ", step)), Not(HasSubstr("warning"))));
}

TEST_F(Rescues, ARerunSaysWhichStepsItDoesAgain) {
  lose_rank_zero({"optimizer.shard=true"});
  ASSERT_TRUE(checkpoints().empty());
  const std::string expected =
      fmt::format("warning: doing steps 1 to {} again, as there is no checkpoint", last_step());
  EXPECT_THAT(go_on({}), HasSubstr(expected));
}

TEST_F(Rescues, AStepOfAnotherRunIsSetAsideAndNotTaken) {
  lose_rank_zero({});
  const std::int64_t step = checkpoints().at(0);
  fs::rename(scratch / "run", scratch / "old");
  train({"max_duration=1ba", "seed=1"});
  fs::rename(scratch / "old", scratch / "run/.rescued");
  EXPECT_THAT(train({"max_duration=2ba", "seed=1"}),
              AllOf(HasSubstr("rescued from another run"), HasSubstr("Resuming after step 1 ")));
  EXPECT_TRUE(
      fs::exists(scratch / "run/set-aside-0" / RunFolder("").checkpoint(step).filename() / "state.json"));
}

}  // namespace
}  // namespace lockstep::test
