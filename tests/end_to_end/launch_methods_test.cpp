#include <csignal>
#include <list>

#include "common/cores.hpp"
#include "common/sockets.hpp"
#include "tests/end_to_end/training.hpp"

// The ways to start ranks on one host. tests/parity/test_launcher.py has torchrun.
namespace lockstep::test {
namespace {

using ::testing::IsEmpty;

class LaunchMethods : public Training {
 protected:
  static Words mpirun(int ranks) {
    return {mpirun_program(), "--allow-run-as-root", "--oversubscribe", "-np", std::to_string(ranks)};
  }
  const Words spawn = Words{"--spawn", "mpi"} + workers(2);
};

TEST_F(LaunchMethods, AllGiveTheRunOfOneProcess) {
  train({"save_folder=expected"});
  const std::map<std::string, Words> starters{
      {"spawn", Words{lockstep_program(), "train", "job.yaml"} + spawn},
      {"mpirun-worker", mpirun(3) + Words{worker_program(), "job.yaml"}},
      {"mpirun-train", mpirun(2) + Words{lockstep_program(), "train", "job.yaml"}},
      {"run", Words{lockstep_program(), "run"} + workers(2) + Words{worker_program(), "job.yaml"}}};
  for (const auto& [name, words] : starters) {
    Job job(scratch.path(), {"save_folder=" + name}, words);
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    EXPECT_THAT(outcome.output, ::testing::ContainsRegex("Rank 0 of [23]"));
    expect_same_run(name, "expected");
    EXPECT_THAT(job.leftovers(), IsEmpty()) << name;
  }
  EXPECT_THAT(read_file(scratch / "spawn/logs/attempt-0/rank-1.log"), ::testing::StartsWith("Rank 1 of 2"));
}

TEST_F(LaunchMethods, SrunsVariablesGiveTheRunOfOneProcess) {
  train({"save_folder=expected"});
  const BoundSocket port = reserve_port("127.0.0.1", 0);
  std::list<Job> tasks;
  for (const std::string rank : {"1", "0"}) {
    tasks.emplace_back(
        scratch.path(), command({}),
        Words{"env", "SLURM_PROCID=" + rank, "SLURM_LOCALID=" + rank, "SLURM_NTASKS=2", "SLURM_STEP_ID=0",
              "SLURM_STEP_TASKS_PER_NODE=2", "MASTER_PORT=" + std::to_string(port.port), lockstep_program()});
  }
  for (Job& task : tasks) EXPECT_EQ(task.wait().status, 0);
  EXPECT_THAT(tasks.back().output(), HasSubstr("Rank 0 of 2"));
  expect_same_run("run", "expected");
}

TEST_F(LaunchMethods, ThreadsFollowTheMaskAndAPinnedRankSaysSo) {
  const ScopedVariable unset("OMP_NUM_THREADS", std::nullopt);
  const int cores = count_threads(Cores::detect(), 1, 1);
  if (cores < 2) GTEST_SKIP() << "this needs two cores";
  const Words brief{worker_program(), "job.yaml", "max_duration=1ba", "save_overwrite=true"};
  EXPECT_THAT(Job(scratch.path(), Words{"--bind-to", "core"} + brief, mpirun(1)).wait().output,
              AllOf(HasSubstr("cpu, 1 thread\n"), HasSubstr("rank 0 is pinned to one core")));
  EXPECT_THAT(Job(scratch.path(), Words{"--bind-to", "none"} + brief, mpirun(2)).wait().output,
              AllOf(HasSubstr("cpu, " + std::to_string(cores / 2) + " thread"), Not(HasSubstr("pinned"))));
  EXPECT_THAT(train({"--spawn=mpi", "max_duration=1ba"}),
              HasSubstr("cpu, " + std::to_string(cores) + " threads"));
}

TEST_F(LaunchMethods, BadInputIsNamedOnceThroughMpi) {
  expect_refusal(spawn + Words{"train_loader.path=absent.tsv"}, "absent.tsv");
  const Outcome outcome =
      Job(scratch.path(), {worker_program(), "job.yaml", "save_folder=/proc/run"}, mpirun(2)).wait();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr("cannot write to save_folder")));
  EXPECT_THAT(Job(scratch.path(), Words{lockstep_program()} + command(workers(2)), mpirun(2)).wait().output,
              HasSubstr("--nproc-per-node cannot apply"));
}

TEST_F(LaunchMethods, AWorkerThatMpirunCannotStartIsExplained) {
  fs::permissions(scratch.write("broken", "#!/bin/sh\necho missing library >&2; exit 127\n"),
                  fs::perms::owner_all);
  const Outcome outcome = attempt(spawn + Words{"--worker", "broken"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output,
              AllOf(HasSubstr("error: mpirun exited with status 127"), HasSubstr("       missing library")));
}

TEST_F(LaunchMethods, AJobSpawnedThroughMpiSurvivesEveryFault) {
  train(long_run + spawn + Words{"save_folder=expected"});
  const Words arguments = command(long_run + spawn + Words{"--max-restarts=2", "--hang-timeout=8"});
  {
    Job job(scratch.path(), arguments, throttled());
    ASSERT_TRUE(reaches(5));
    ::kill(job.worker(1).value(), SIGKILL);
    ASSERT_TRUE(job.prints("(1 of 2)")) << job.output();
    ASSERT_TRUE(reaches(last_step() + 5));
    ::kill(job.worker(1).value(), SIGSTOP);
    ASSERT_TRUE(job.prints("(2 of 2)")) << job.output();
    ASSERT_TRUE(reaches(last_step() + 5));
    job.send(SIGTERM);
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, 75);
    EXPECT_THAT(outcome.errors(), ElementsAre(AllOf(HasSubstr("rank 1 ("), HasSubstr("signal 9")),
                                              AllOf(HasSubstr("rank 1 ("), HasSubstr("no progress"))));
    EXPECT_EQ(checkpoints().back(), last_step());
    EXPECT_THAT(job.leftovers(), IsEmpty());
  }
  Job job(scratch.path(), arguments, throttled());
  ASSERT_TRUE(reaches(last_step() + 5));
  job.send(SIGKILL);
  EXPECT_TRUE(eventually([&] { return job.leftovers().empty(); }, 2))
      << ::testing::PrintToString(job.leftovers());
  train(long_run + spawn);
  EXPECT_TRUE(weights() == weights("expected"));
}

TEST_F(LaunchMethods, BareMpirunSavesAndStopsOnTheSignalThatItForwards) {
  Job job(scratch.path(), {worker_program(), "job.yaml", "max_duration=100000ep"}, mpirun(2));
  ASSERT_TRUE(reaches(2));
  job.send(SIGUSR2);
  EXPECT_EQ(job.wait().status, 75);
  EXPECT_EQ(checkpoints().back(), last_step());
}

TEST_F(LaunchMethods, TheDoctorDescribesEachRankAndTimesAnAllReduce) {
  for (const Words& flags : {workers(2), spawn}) {
    const Outcome outcome = Job(scratch.path(), Words{"doctor"} + flags).wait();
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(
        outcome.output,
        AllOf(HasSubstr("Open MPI"), ::testing::ContainsRegex("rank 1: .*uses lo 127.0.0.1"),
              HasSubstr("rank 1: decoder in fp32: ok"), HasSubstr("GB/s"), HasSubstr("No GPU was checked")));
  }
}

}  // namespace
}  // namespace lockstep::test
