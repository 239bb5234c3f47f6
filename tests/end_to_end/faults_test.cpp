#include <csignal>
#include <ctime>
#include <thread>

#include <spdlog/fmt/fmt.h>

#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"
#include "tests/worker/hub/loopback_server.hpp"

namespace lockstep::test {
namespace {

class Faults : public Training {
 protected:
  /// A worker that runs shell commands first.
  Words wrapped(const std::string& commands) const {
    fs::permissions(scratch.write("wrapper", "#!/bin/bash\n" + commands + "\nexec " +
                                                 shell_word(worker_program()) + " \"$@\"\n"),
                    fs::perms::owner_all);
    return {"--worker", "wrapper"};
  }
  const Words endless{"max_duration=100000ep", "save_interval=never"};
};

TEST_F(Faults, ACrashedPeerCostsNoStepAndIsNamed) {
  Job job(scratch.path(), command(endless + workers(3)));
  ASSERT_TRUE(reaches(5));
  ::kill(job.worker(2).value(), SIGKILL);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(AllOf(HasSubstr("rank 2 ("), HasSubstr("signal 9"))));
  EXPECT_THAT(checkpoints(), ElementsAre(last_step()));
}

TEST_F(Faults, ARestartMeetsAnewWhicheverRankIsLate) {
  train(long_run + workers(2) + Words{"save_folder=expected"});
  const Words late = wrapped("((TORCHELASTIC_RESTART_COUNT == RANK + 1)) && sleep 2");
  Job job(scratch.path(), command(long_run + workers(2) + late + Words{"--max-restarts=2"}), throttled());
  for (const int rank : {0, 1}) {
    ASSERT_TRUE(reaches(last_step() + 10));
    ::kill(job.worker(rank).value(), SIGKILL);
    ASSERT_TRUE(job.prints("(" + std::to_string(rank + 1) + " of 2)"));
  }
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_THAT(outcome.output, HasSubstr("Restarting from step "));
  EXPECT_TRUE(weights() == weights("expected"));
}

TEST_F(Faults, OverwritingAndResumingActOnlyInAJobsFirstAttempt) {
  const auto with_a_crash = [&](const Words& arguments, const std::string& first_words) {
    Job job(scratch.path(), command(long_run + arguments + Words{"--max-restarts=1"}), throttled());
    EXPECT_TRUE(job.prints(first_words) && job.prints("Saved"));
    ::kill(job.worker(0).value(), SIGKILL);
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output.substr(outcome.output.find("Restarting"));
  };
  train({"seed=1"});
  fs::copy(scratch / "run", scratch / "other", fs::copy_options::recursive);
  EXPECT_THAT(with_a_crash({"save_overwrite=true"}, "removing the earlier run"),
              AllOf(HasSubstr("Resuming"), Not(HasSubstr("removing"))));
  EXPECT_THAT(with_a_crash({"seed=1", "optimizer.lr=0.002", "--resume", "other/checkpoints/step-00000030"},
                           "set aside"),
              AllOf(HasSubstr("Resuming"), Not(HasSubstr("from other/")), Not(HasSubstr("set aside"))));
}

TEST_F(Faults, ARequeuedJobDoesNotOverwriteItself) {
  const Words arguments{"max_duration=1ep", "save_overwrite=true"};
  const ScopedVariable job("SLURM_JOB_ID", "42");
  train(arguments);
  EXPECT_THAT(train(arguments), HasSubstr("removing the earlier run"));
  const ScopedVariable requeued("SLURM_RESTART_COUNT", "1");
  EXPECT_THAT(train(arguments), HasSubstr("This run is finished"));
}

TEST_F(Faults, ARestartThatFindsItsCheckpointsGoneDoesNotStartOver) {
  const Words loses = wrapped("((TORCHELASTIC_RESTART_COUNT)) && rm -r run/checkpoints");
  Job job(scratch.path(),
          command(Words{"max_duration=100000ep", "save_interval=1ba", "--max-restarts=3"} + loses),
          throttled());
  ASSERT_TRUE(reaches(30));
  ::kill(job.worker(0).value(), SIGKILL);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.errors(), ElementsAre(::testing::_, HasSubstr("this job has had a checkpoint")));
}

TEST_F(Faults, AWorkerBehindAWrapperSavesForBothSignals) {
  Job job(scratch.path(),
          command(endless + workers(2) + wrapped(shell_word(worker_program()) + " \"$@\"; exit")));
  ASSERT_TRUE(reaches(2));
  job.send(SIGUSR1);
  ASSERT_TRUE(job.prints("Saved") && reaches(last_step() + 1));
  job.send(SIGTERM);
  EXPECT_EQ(job.wait().status, 75);
  EXPECT_THAT(checkpoints(), ElementsAre(::testing::_, last_step()));
}

TEST_F(Faults, TheFolderStaysTakenBetweenAttempts) {
  Job job(scratch.path(), command(endless + wrapped("((TORCHELASTIC_RESTART_COUNT)) && sleep 300") +
                                  Words{"--max-restarts=1"}));
  ASSERT_TRUE(reaches(2));
  ::kill(job.worker(0).value(), SIGKILL);
  ASSERT_TRUE(job.prints("Restarting"));
  expect_refusal({"save_overwrite=true"}, "another job is using it");
  expect_refusal({"save_overwrite=true", "--debug"}, "another job is using it");
}

TEST_F(Faults, ASignalToOneRankStopsAllAtOneStep) {
  Job job(scratch.path(), command(endless + workers(3) + Words{"--max-restarts=1"}));
  ASSERT_TRUE(reaches(2));
  ::kill(job.worker(1).value(), SIGTERM);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 75);
  EXPECT_THAT(checkpoints(), ElementsAre(last_step()));
  EXPECT_THAT(split(outcome.output, '\n'), ::testing::Contains(::testing::StartsWith("Saved")).Times(1));
}

TEST_F(Faults, AHangIsBlamedOnTheStoppedRankAndNotOnThoseThatWait) {
  Job job(scratch.path(), command(endless + workers(3) + Words{"--hang-timeout=8"}));
  ASSERT_TRUE(reaches(2));
  std::this_thread::sleep_for(std::chrono::seconds(1));  // for a beat from within training
  ::kill(job.worker(1).value(), SIGSTOP);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(::testing::MatchesRegex(
                                    "error: rank 1 \\(.*\\) made no progress for 8 s in .* of step [0-9]+, "
                                    "and its process is stopped; ranks 0, 2 were waiting for it")));
  EXPECT_THAT(checkpoints(), ElementsAre(last_step()));
  EXPECT_THAT(job.leftovers(), ::testing::IsEmpty());
}

TEST_F(Faults, ASlowSaveIsProgressAndAStuckOneIsAHang) {
  const Words arguments =
      command(workers(2) + Words{"max_duration=1ba", "save_overwrite=true", "--hang-timeout=6"});
  const Outcome slow =
      Job(scratch.path(), arguments, with_slow_io(70) + Words{lockstep_program()}).wait();  // 130 writes
  EXPECT_EQ(slow.status, 0) << slow.output;
  EXPECT_THAT(
      Job(scratch.path(), arguments, with_slow_io(300'000) + Words{lockstep_program()}).wait().errors(),
      ElementsAre(AllOf(HasSubstr("rank 0 ("), HasSubstr("in saving of step 1; rank 1 was waiting"))));
}

#ifndef LOCKSTEP_WITHOUT_HTTP
TEST_F(Faults, ASlowDownloadIsProgress) {
  const std::string padding(2'000'000, ' ');  // which arrives in over a hundred pieces
  const LoopbackServer hub([&](const Request& request) -> Reply {
    const std::string name = fs::path(request.target).filename();
    const std::string commit(40, 'a');
    if (!fs::exists(scratch / "bert" / name))
      return {404, {{"X-Error-Code", "EntryNotFound"}, {"X-Repo-Commit", commit}}};
    return {200,
            {{"X-Repo-Commit", commit}, {"ETag", name}},
            read_file(scratch / "bert" / name) + (name == "config.json" ? padding : "")};
  });
  const Words online = with_slow_io(70) + Words{"HF_HUB_OFFLINE=0", "HF_ENDPOINT=" + hub.url(), "no_proxy=*",
                                                lockstep_program()};
  const Words arguments{"model.pretrained_model_name=org/model", "max_duration=1ba", "save_interval=never",
                        "--hang-timeout=6"};
  const auto began = std::chrono::steady_clock::now();
  const Outcome outcome = Job(scratch.path(), command(arguments + workers(2)), online).wait();
  EXPECT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_GT(std::chrono::steady_clock::now() - began, std::chrono::seconds(8))
      << "too quick to show anything";
}
#endif

TEST_F(Faults, ARankThatIsSteadilySlowerIsNamed) {
  // Rank 1's steps are those of a machine that is busy with something else.
  Job job(scratch.path(),
          command(endless + workers(2) + Words{"eval_loader=", "global_train_batch_size=41"}));
  ASSERT_TRUE(reaches(1));
  const pid_t slow = job.worker(1).value();
  eventually([&] {
    ::kill(slow, SIGSTOP);
    std::this_thread::sleep_for(std::chrono::milliseconds(40));
    ::kill(slow, SIGCONT);
    return job.output().find("steadily slower") != std::string::npos;
  });
  EXPECT_THAT(job.output(), ::testing::ContainsRegex("warning: rank 1 \\([^)]*\\) is steadily slower"));
}

TEST_F(Faults, AJobThatWaitsForTheTokenCacheNamesAStoppedHolderAndGoesOn) {
  std::string rows = read_file(scratch / "train.tsv");
  const std::string body = rows.substr(rows.find('\n') + 1);
  for (int copy = 0; copy < 5000; ++copy) rows += body;
  scratch.write("train.tsv", rows);
  const Words arguments{"job.yaml", "token_cache=tokens", "max_duration=1ba"};
  Job holder(scratch.path(), arguments + Words{"save_folder=first"}, {worker_program()});
  const auto is_building = [&] {
    std::error_code none;
    return std::ranges::any_of(fs::directory_iterator(scratch / "tokens", none), [&](const fs::path& path) {
      return path.extension() == ".lock" && fs::file_size(path, none) > 0 && !none;
    });
  };
  while (is_running(holder.pid()) && !is_building()) std::this_thread::yield();
  holder.send(SIGSTOP);
  const Outcome waiter = Job(scratch.path(), arguments, {worker_program()}).wait();
  EXPECT_EQ(waiter.status, 0) << waiter.output;
  EXPECT_THAT(waiter.output, AllOf(HasSubstr(fmt::format("Waiting for pid {} on", holder.pid())),
                                   HasSubstr("has stopped while")));
  holder.send(SIGCONT);
  EXPECT_EQ(holder.wait().status, 0);
  EXPECT_TRUE(weights("first") == weights());
}

TEST_F(Faults, ATimeLimitSavesAndStopsInTime) {
  const Outcome limited = attempt(endless + workers(2) + Words{"time_limit=3s"});
  EXPECT_EQ(limited.status, 75);
  EXPECT_THAT(checkpoints(), ElementsAre(last_step()));

  const std::size_t before = last_step();
  const ScopedVariable end("SLURM_JOB_END_TIME", std::to_string(std::time(nullptr) + 4));
  const Outcome allocated = attempt(endless + Words{"time_limit=auto"});
  EXPECT_EQ(allocated.status, 75);
  EXPECT_THAT(allocated.output, HasSubstr("the allocation ends in"));
  EXPECT_GE(checkpoints().back(), before);
  EXPECT_EQ(checkpoints().back(), last_step());
}

}  // namespace
}  // namespace lockstep::test
