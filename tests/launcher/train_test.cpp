#include <csignal>
#include <list>
#include <set>

#include "common/sockets.hpp"
#include "common/text.hpp"
#include "launcher/commands/mpi_hosts.hpp"
#include "tests/launcher/scripts.hpp"

namespace lockstep::test {
namespace {

class Launcher : public Scripts {
 protected:
  Words command(const std::string& script, int workers = 2) const {
    scratch.write("job.yaml",
                  "train_loader: {path: t.tsv}\nmodel: {pretrained_model_name: m}\nsave_folder: run\n");
    fs::permissions(scratch.write("worker", "#!/bin/bash\n" + script), fs::perms::owner_all);
    return {"train", "job.yaml", "--worker", "./worker", "--nproc_per_node=" + std::to_string(workers)};
  }
};

TEST_F(Launcher, GivesEachWorkerItsPlaceAndKeepsItsLog) {
  const ScopedVariable stale("RANK", "7");
  const Outcome outcome = run(
      command("echo place $RANK $LOCAL_RANK $WORLD_SIZE $MASTER_ADDR; echo threads $OMP_NUM_THREADS >&2", 3));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("place 0 0 3"), Not(HasSubstr("place 1"))));
  EXPECT_THAT(read_file(scratch / "run/logs/attempt-0/rank-2.log"),
              ::testing::MatchesRegex("place 2 2 3 127.0.0.1\nthreads [0-9]+\n"));
}

TEST_F(Launcher, TurnsOffUcxsHooksUnlessTheUserChoseThem) {
  const Words arguments = command("echo hooks $UCX_MEM_MMAP_HOOK_MODE");
  EXPECT_THAT(run(arguments).output, HasSubstr("hooks none"));
  const ScopedVariable chosen("UCX_MEM_MMAP_HOOK_MODE", "bistro");
  EXPECT_THAT(run(arguments).output, HasSubstr("hooks bistro"));
}

TEST_F(Launcher, KeepsAllOutputAndTheLogsOfEarlierAttempts) {
  run(command("seq 200000"));
  run(command("echo second"));
  EXPECT_EQ(split(read_file(scratch / "run/logs/attempt-0/rank-1.log"), '\n').size(), 200001U);
  EXPECT_EQ(read_file(scratch / "run/logs/attempt-1/rank-1.log"), "second\n");
}

TEST_F(Launcher, EndsTheJobAndNamesTheRankThatFailed) {
  const Outcome outcome = run(command(R"(
    if ((RANK == 0)); then echo $$ > waiting; exec sleep 300; fi
    until [[ -s waiting ]]; do sleep 0.01; done
    sleep 300 & echo $! > grandchild
    exit 7)"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(AllOf(HasSubstr("rank 1 ("), HasSubstr("exited with status 7"))));
  EXPECT_THAT(outcome.output, HasSubstr("log: run/logs/attempt-0/rank-1.log"));
  EXPECT_TRUE(ends("waiting"));
  EXPECT_TRUE(ends("grandchild"));
}

TEST_F(Launcher, ShowsOtherRanksOnRequest) {
  EXPECT_THAT(
      run(command("echo from $RANK", 3) + Words{"--local-ranks-filter", "1,2"}).output,
      AllOf(HasSubstr("[default1]:from 1\n"), HasSubstr("[default2]:from 2\n"), Not(HasSubstr("from 0"))));
}

TEST_F(Launcher, ExitsAsStoppedForASignalBeforeTrainingHasBegun) {
  Job job(scratch.path(), command("echo $$ > pid-$RANK; exec sleep 300"));
  number_in("pid-1");
  job.send(SIGTERM);
  EXPECT_EQ(job.wait().status, 75);
}

TEST_F(Launcher, LeavesNoWorkerWhenItIsKilled) {
  Job job(scratch.path(), command("echo $$ > pid-$RANK; exec sleep 300"));
  EXPECT_TRUE(is_running(number_in("pid-0")) && is_running(number_in("pid-1")));
  job.send(SIGKILL);
  EXPECT_TRUE(ends("pid-0"));
  EXPECT_TRUE(ends("pid-1"));
}

TEST_F(Launcher, LetsWorkersSaveAfterASignal) {
  Job job(scratch.path(), command("trap 'sleep $((2 * RANK)); touch saved-$RANK; exit 75' TERM\n"
                                  "echo $$ > pid-$RANK; sleep 300 & wait"));
  number_in("pid-0");
  number_in("pid-1");
  job.send(SIGINT);
  EXPECT_EQ(job.wait().status, 75);
  EXPECT_TRUE(fs::exists(scratch / "saved-1"));
}

TEST_F(Launcher, KillsWorkersAfterTheShutdownTimeout) {
  Job job(scratch.path(),
          command("trap '' TERM; echo $$ > pid; exec sleep 300", 1) + Words{"--shutdown-timeout", "0.2"});
  number_in("pid");
  job.send(SIGTERM);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr("stopped without saving")));
  EXPECT_TRUE(ends("pid"));
}

TEST_F(Launcher, KillsWorkersAtASecondInterrupt) {
  Job job(scratch.path(),
          command("trap '' TERM; echo $$ > pid; exec sleep 300", 1) + Words{"--shutdown-timeout", "300"});
  number_in("pid");
  job.send(SIGINT);
  ASSERT_TRUE(eventually([&] { return job.output().find("Ctrl-C again") != std::string::npos; }));
  job.send(SIGINT);
  EXPECT_TRUE(ends("pid"));
  EXPECT_EQ(job.wait().status, 1);
}

TEST_F(Launcher, GivesConcurrentJobsTheirOwnPorts) {
  const Words words = command("((RANK)) || echo $MASTER_PORT > port-${1%%/*}; sleep 300");
  std::list<Job> jobs;
  for (int job = 0; job < 4; ++job)
    jobs.emplace_back(scratch.path(), words + Words{"save_folder=" + std::to_string(job)});
  std::set<int> ports;
  for (int job = 0; job < 4; ++job) ports.insert(number_in("port-" + std::to_string(job)));
  EXPECT_EQ(ports.size(), 4U);
  for (Job& job : jobs) {
    job.send(SIGTERM);
    job.wait();
  }
}

TEST_F(Launcher, DebugBecomesTheWorker) {
  Job job(scratch.path(),
          command("echo $$ > pid; echo world $WORLD_SIZE $2; grep seed $1") + Words{"seed=4", "--debug"});
  EXPECT_EQ(number_in("pid"), job.pid());
  EXPECT_THAT(job.wait().output, HasSubstr("world 1 --debug\nseed: 4"));
}

TEST_F(Launcher, RefusesBadUsageBeforeItStartsAnything) {
  const BoundSocket busy = listen_on("127.0.0.1", 0);
  const std::string port = std::to_string(busy.port);
  const Words good = command("touch started");
  const std::vector<std::pair<Words, std::string>> cases{
      {good + Words{"sed=1"}, "unknown key 'sed' (did you mean 'seed'?)"},
      {good + Words{"--dryrun"}, "unknown flag '--dryrun' (did you mean '--dry-run'?)"},
      {good + Words{"--resume"}, "--resume"},
      {good + Words{"--master-port", port}, "port " + port + ": Address already in use"},
      {good + Words{"save_folder=job.yaml/run"}, "cannot write to save_folder 'job.yaml/run'"},
      {{"train", "job.yaml", "--nproc-per-node", "0"}, "--nproc-per-node must be"},
      {{"train", "job.yaml", "--worker", "absent"}, "cannot run the worker absent"},
      {{"train", "absent.yaml"}, "cannot read absent.yaml"},
      {good + Words{"--log-dir", "logs"}, "--log-dir is for lockstep run, not train"},
      {good + Words{"--host", "a,b"}, "need --spawn mpi"},
      {good + Words{"--spawn", "mpi", "--nnodes", "2"}, "--nnodes cannot go with --spawn mpi"},
      {good + Words{"--spawn", "mpi", "--host=-oProxy"}, "is not HOST or HOST:N"},
      {good + Words{"--spawn", "mpi", "--hostfile", "job.yaml"}, "job.yaml:1: expected slots=N"},
      {good + Words{"time_limit=3ep"}, "'time_limit' must be auto, or wall-clock time"},
      {good + Words{"save_best.metric=eval/loss"}, "needs eval_loader.path"},
      {{"train"}, "needs a config file"},
      {{"train", "tickets.CSV"}, "lockstep init writes a config"},
      {{"resume"}, "repeat the lockstep train command"},
      {{"trian"}, "unknown command 'trian'"}};
  for (const auto& [arguments, message] : cases) {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr(message)));
  }
  EXPECT_FALSE(fs::exists(scratch / "started") || fs::exists(scratch / "run"));
}

TEST_F(Launcher, ReadsNumbersByTheTypeOfTheirKey) {
  const Words words = command("cat $1", 1);
  const std::string config = read_file(scratch / "job.yaml");
  scratch.write(
      "job.yaml",
      config + "optimizer: {lr: 1e-5, eps: 1.0e-5}\nseed: 100_000\nautoresume: yes\nsave_overwrite: True\n");
  EXPECT_EQ(run(words).status, 0);
  EXPECT_THAT(read_file(scratch / "run/logs/attempt-0/rank-0.log"),
              AllOf(HasSubstr("lr: 1e-05\n"), HasSubstr("eps: 1e-05\n"), HasSubstr("seed: 100000\n"),
                    HasSubstr("autoresume: true\n"), HasSubstr("save_overwrite: true\n")));
  scratch.write("job.yaml", config + "optimizer: {lr: 1e-5x}\n");
  EXPECT_THAT(run(words).errors(), ElementsAre(HasSubstr("job.yaml:4: 'optimizer.lr' must be a number")));
}

TEST_F(Launcher, ReadsAHostfileAsPeopleSaveIt) {
  scratch.write("hosts",
                "\xEF\xBB\xBF# ours\r\nnode-a slots=2 max_slots=8\r\n\r\n\tnode-b\t# "
                "spare\r\nnode-c:3\r\nnode-b slots = 4");
  const launcher::Flags flags(launcher::Command::train,
                              Words{"--spawn=mpi", "--hostfile", scratch / "hosts"});
  Words hosts;
  for (const launcher::MpiHost& host : read_mpi_hosts(flags, 1))
    hosts.push_back(host.name + " " + std::to_string(host.workers));
  EXPECT_THAT(hosts, ElementsAre("node-a 2", "node-b 5", "node-c 3"));
}

TEST_F(Launcher, PrintsHelpAndVersion) {
  EXPECT_THAT(run({"--version"}).output, ::testing::MatchesRegex("lockstep [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  EXPECT_THAT(run({"--help"}).output, HasSubstr("lockstep train CONFIG"));
  const Outcome help = run({"train", "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.output, HasSubstr("--nproc-per-node"));
}

}  // namespace
}  // namespace lockstep::test
