#include <csignal>

#include <nlohmann/json.hpp>

#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

class Statuses : public Training {
 protected:
  Outcome ask(const Words& arguments) const {
    return Job(scratch.path(), Words{"status"} + arguments).wait();
  }
  nlohmann::json status() const { return nlohmann::json::parse(ask({"run", "--json"}).output); }

  const Words endless{"max_duration=100000ep"};
};

TEST_F(Statuses, FollowAJobFromRunningToStoppedAndFailed) {
  {
    Job job(scratch.path(), command(endless + workers(2)));
    ASSERT_TRUE(reaches(3) && eventually([&] { return status().at("seconds_left").is_number(); }));
    const nlohmann::json running = status();
    EXPECT_EQ(running.at("state"), "running");
    EXPECT_EQ(running.at("total_steps"), 600000);
    EXPECT_EQ(running.at("loss"), steps().at(running.at("step").get<std::size_t>() - 1).at("train/loss"));
    const pid_t frozen = job.worker(1).value();
    ::kill(frozen, SIGSTOP);
    const auto names_it = ::testing::ContainsRegex(
        "rank 0 .*waiting for others\n  rank 1 .* of step [0-9]+, and its process is stopped");
    EXPECT_TRUE(eventually([&] { return ::testing::Value(ask({"run"}).output, names_it); }))
        << ask({"run"}).output;
    ::kill(frozen, SIGCONT);
    job.send(SIGTERM);
    job.wait();
    EXPECT_EQ(status().at("state"), "stopped");
    EXPECT_EQ(status().at("checkpoint_step"), last_step());
  }
  Job job(scratch.path(), command(endless + workers(2)));
  ASSERT_TRUE(reaches(last_step() + 1));
  ::kill(job.worker(1).value(), SIGKILL);
  job.wait();
  EXPECT_THAT(ask({"run"}).output,
              AllOf(HasSubstr("run: failed, step"), HasSubstr("was killed by signal 9")));
}

TEST_F(Statuses, TellAKilledWorkerWithoutALauncherFromAFinishedOne) {
  Job job(scratch.path(), Words{"job.yaml"} + endless, {worker_program()});
  ASSERT_TRUE(reaches(1) && eventually([&] { return status().at("state") == "running"; }));
  job.send(SIGKILL);
  job.wait();
  EXPECT_EQ(status().at("state"), "failed");
  train({"save_overwrite=true"});
  EXPECT_THAT(ask({"run"}).output, ::testing::StartsWith("run: finished, step 30/30, loss "));
  EXPECT_THAT(ask({"bert"}).errors(), ElementsAre(HasSubstr("bert is no run's folder")));
}

}  // namespace
}  // namespace lockstep::test
