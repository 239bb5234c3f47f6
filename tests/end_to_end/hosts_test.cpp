#include "tests/end_to_end/hosts.hpp"

#include <csignal>

#include <spdlog/fmt/fmt.h>

#include "common/run_events.hpp"

namespace lockstep::test {
namespace {

TEST_F(Hosts, ThatMeetByRendezvousGiveTheRunOfOneProcess) {
  train({"save_folder=expected"});
  start(1, command(meet + workers(2)));
  start(0, command(meet));
  expect_all_to_end(0);
  expect_same_run("run", "expected");
  EXPECT_THAT(read_file(scratch / "host1/run/logs/attempt-0/rank-2.log"), HasSubstr("Rank 2 of 3"));
}

TEST_F(Hosts, ThatMpirunStartsGiveTheRunOfOneProcess) {
  train({"save_folder=expected"});
  scratch.write("hostfile", "host0\nhost1 slots=2\n");
  start(0, command({"--spawn=mpi", "--hostfile=hostfile", "save_folder=spawn"}),
        remote_shell() + Words{"OMP_NUM_THREADS=3", lockstep_program()});
  expect_all_to_end(0);
  expect_same_run("spawn", "expected");
  EXPECT_THAT(read_file(scratch / "spawn/logs/attempt-0/rank-2.log"),
              HasSubstr("Rank 2 of 3: cpu, 3 threads"));

  start(0, {"--allow-run-as-root", "--host", "host0,host1", worker_program(), "job.yaml"},
        remote_shell() + Words{mpirun_program()});
  Job& mpirun = jobs.back();
  EXPECT_TRUE(mpirun.prints("Rank 0 of 2"));
  EXPECT_EQ(mpirun.wait().status, 0);
  // mpirun waits for the workers, but not for its own daemon on the other host, or for the shell around that.
  EXPECT_THAT(mpirun.leftovers(), Not(::testing::Contains(HasSubstr(worker_program()))));
  EXPECT_TRUE(eventually([&] { return mpirun.leftovers().empty(); }, 30)) << join(mpirun.leftovers());
  expect_same_run("run", "expected");
}

TEST_F(Hosts, ThatSrunStartsFindEachOtherByItsVariables) {
  train({"save_folder=expected"});
  for (const int host : {0, 1}) {
    const std::string rank = std::to_string(host);
    start(host, {"job.yaml"},
          {"env", "SLURM_PROCID=" + rank, "SLURM_NODEID=" + rank, "SLURM_NTASKS=2", "SLURM_JOB_ID=7",
           "SLURM_STEP_ID=0", "SLURM_STEP_TASKS_PER_NODE=1(x2)", "SLURM_STEP_NODELIST=host[0-1]",
           worker_program()});
  }
  expect_all_to_end(0);
  expect_same_run("run", "expected");
}

TEST_F(Hosts, ListenOnlyOnTheInterfaceInUse) {
  const Words chosen{"env", "GLOO_SOCKET_IFNAME=eth0", lockstep_program()};
  for (const int host : {0, 1}) start(host, command(meet + Words{"max_duration=100000ep"}), chosen);
  ASSERT_TRUE(reaches(1));
  const std::string sockets = Job("/", {"ss", "-Hltn"}, hosts->on(0, "/")).wait().output;
  EXPECT_THAT(sockets, HasSubstr("10.77.0.1:29400"));
  EXPECT_THAT(sockets, Not(::testing::ContainsRegex("(0\\.0\\.0\\.0|172\\.17\\.0\\.1|\\*|\\]):[0-9]")));
}

TEST_F(Hosts, TheDoctorShowsTheInterfaceThatReachesTheMaster) {
  for (const int host : {0, 1}) start(host, Words{"doctor"} + meet);
  EXPECT_THAT(jobs.front().wait().output,
              AllOf(::testing::ContainsRegex("rank 0: host0.*uses eth0 10.77.0.1"),
                    ::testing::ContainsRegex("rank 1: host1.*uses eth0 10.77.0.2")));
}

TEST_F(Hosts, NameTheRankWhoseDataDiffers) {
  const auto errors = [&](const Words& on_host_one) {
    for (const int host : {0, 1, 2}) {
      start(host, command(Words{"--nnodes=3", "--master-addr=host0", "--node-rank=" + std::to_string(host)} +
                          (host == 1 ? on_host_one : Words{})));
    }
    const Outcome outcome = jobs.front().wait();
    EXPECT_EQ(outcome.status, 2);
    jobs.pop_front();
    expect_all_to_end(2);
    return outcome.errors();
  };
  EXPECT_THAT(errors({"train_loader.path=dev.tsv"}),
              ElementsAre(HasSubstr(
                  "rank 1 (host1) differs from rank 0 (host0): the data in train_loader.path is 7 rows")));
  EXPECT_THAT(errors({"train_loader.path=absent.tsv"}),
              ElementsAre(AllOf(HasSubstr("rank 1 (host1"), HasSubstr("absent.tsv"))));
}

TEST_F(Hosts, TurnAwayNewcomersThatDifferWithoutStoppingTheWorkers) {
  const Words arguments = command(
      {"--nnodes=1:2", "--rdzv-endpoint=host0", "--rdzv-conf=last_call_timeout=0", "max_duration=100000ep"});
  const Job& first = start(0, arguments);
  ASSERT_TRUE(reaches(1));
  const auto expect_turned_away = [&](const Words& more, const std::string& reason) {
    const Outcome outcome = start(1, arguments + more).wait();
    jobs.pop_back();
    EXPECT_EQ(outcome.status, 2) << outcome.output;
    EXPECT_THAT(outcome.errors(), ElementsAre(AllOf(HasSubstr("turned this node away"), HasSubstr(reason))));
  };
  expect_turned_away({"seed=1"}, "seed is 1 on host1");
  expect_turned_away({"train_loader.path=dev.tsv"}, "the data in train_loader.path is 7 rows");
  fs::remove(scratch / "host1/train.tsv");
  expect_turned_away({}, "train.tsv");
  EXPECT_THAT(first.output(), Not(::testing::ContainsRegex("Stopping|Restarting")));

  // What shows only once it has joined costs the others a pause.
  scratch.write("host1/train.tsv", read_file(scratch / "train.tsv"));
  expect_turned_away({"max_memory=20kB"}, "max_memory is 20 kB");
  expect_turned_away({"save_folder=/proc/run"}, "cannot write to save_folder");
  start(2, arguments + Words{"save_overwrite=true"});
  ASSERT_TRUE(eventually([&] {
    return read_events(RunFolder(scratch / "run")).starts.back().world_size == 2;
  })) << first.output();
  ASSERT_TRUE(reaches(last_step() + 2));
  first.send(SIGTERM);
  expect_all_to_end(75);
}

TEST_F(Hosts, HandTheLastStepToANodeZeroThatComesBackWithOrWithoutItsDisk) {
  const ScopedVariable threads("OMP_NUM_THREADS", "1");
  const Words run{"max_duration=40ep", "save_interval=7ba"};
  train(run + workers(2) + Words{"save_folder=expected"});
  const Words arguments = command(run + meet + Words{"--max-restarts=1"});
  const Job& survivor = start(1, arguments);
  std::size_t step = 0;
  for (const bool keeps_disk : {true, false}) {
    start(0, arguments, throttled());
    ASSERT_TRUE(reaches(step + 20));
    if (step > 0) {
      EXPECT_THAT(jobs.back().output(), AllOf(HasSubstr("which host1 kept"), Not(HasSubstr("again"))));
    }
    jobs.back().send(SIGKILL);
    jobs.back().wait();
    ASSERT_TRUE(eventually([&] { return jobs.back().leftovers().empty() && !survivor.worker(1); }));
    jobs.pop_back();
    step = last_step();
    if (!keeps_disk) fs::remove_all(scratch / "run");
  }
  EXPECT_TRUE(start(0, arguments).prints("which host1 kept"));
  expect_all_to_end(0);
  EXPECT_TRUE(weights() == weights("expected"));
  EXPECT_FALSE(fs::exists(scratch / "host1/run/.rescued"));
}

TEST_F(Hosts, KeepARescuedStepThroughCommandsThatAreRefused) {
  const Words endless = meet + Words{"max_duration=100000ep", "save_interval=5ba"};
  const auto refusal = [&](const Words& more) {
    for (const int host : {0, 1}) start(host, command(endless + more));
    const Outcome outcome = jobs.front().wait();
    jobs.back().wait();
    jobs.clear();
    return join(outcome.errors());
  };
  start(1, command(endless));
  start(0, command(endless), throttled());
  ASSERT_TRUE(reaches(22));
  jobs.back().send(SIGKILL);
  for (Job& job : jobs) job.wait();
  jobs.clear();
  const std::vector<std::int64_t> before = checkpoints();
  EXPECT_THAT(refusal({"seed=5", "save_num_checkpoints_to_keep=1"}), HasSubstr("other settings"));
  EXPECT_THAT(checkpoints(), ::testing::IsSupersetOf(before));
  const std::int64_t rescued = checkpoints().back();

  // Whoever has deleted the folder may mean to start over.
  fs::remove_all(scratch / "run");
  EXPECT_THAT(refusal({}), HasSubstr("holds no run, but host1 keeps step"));
  fs::copy(scratch / "host1/run/.rescued", scratch / "run/.rescued", fs::copy_options::recursive);
  start(1, command(endless));
  EXPECT_TRUE(start(0, command(endless)).prints(fmt::format("Resuming after step {} ", rescued)));
}

TEST_F(Hosts, AnElasticJobKeepsItsLossesWhenAHostIsCutOffAndReturns) {
  // With plain SGD rounding does not grow, so the whole run can be compared.
  const Words sgd{"optimizer={name: sgd, lr: 0.01}", "max_duration=25ep", "save_interval=1ba"};
  train(sgd + Words{"save_folder=expected", "save_interval=never"});
  const Words arguments =
      command(sgd + Words{"--nnodes=2:3", "--rdzv-endpoint=host0", "--rdzv-conf=keep_alive_interval=1"});
  const Job& first = start(0, arguments, throttled());
  start(1, arguments);
  start(2, arguments);
  ASSERT_TRUE(reaches(10));
  hosts->set_cable(2, false);
  ASSERT_TRUE(first.prints("Rank 0 of 2")) << first.output();
  ASSERT_TRUE(reaches(last_step() + 10));
  hosts->set_cable(2, true);
  EXPECT_TRUE(first.prints("Finished after 150 steps"));
  EXPECT_THAT(first.output(), ::testing::ContainsRegex("Rank 0 of 3.*lost node [12] \\(host2\\).*Rank 0 of "
                                                       "2.*take in 1 more node.*Rank 0 of 3.*Resuming"));
  expect_all_to_end(0);
  expect_same_run("run", "expected");
  EXPECT_FALSE(fs::exists(scratch / "host1/run/checkpoints"));
}

}  // namespace
}  // namespace lockstep::test
