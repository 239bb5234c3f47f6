#include "common/text.hpp"
#include "tests/launcher/scripts.hpp"

// torchrun's flags, environment and logs. tests/parity/test_launcher.py compares them with torchrun itself.
namespace lockstep::test {
namespace {

class TorchrunFlags : public Scripts {
 protected:
  fs::path log_folder() const { return fs::directory_iterator(scratch / "logs")->path(); }
};

TEST_F(TorchrunFlags, GiveAWorkerTorchrunsEnvironment) {
  const ScopedVariable inherited("TORCHELASTIC_USE_AGENT_STORE", "True");
  const ScopedVariable threads("OMP_NUM_THREADS", std::nullopt);
  run(shell(two + Words{"--role", "coach", "--max_restarts=3", "--rdzv-id", "job7"}, "env > env-$RANK"));
  EXPECT_THAT(
      split(read_file(scratch / "env-1"), '\n'),
      ::testing::IsSupersetOf(
          {"RANK=1", "LOCAL_RANK=1", "GROUP_RANK=0", "ROLE_RANK=1", "ROLE_NAME=coach", "WORLD_SIZE=2",
           "LOCAL_WORLD_SIZE=2", "GROUP_WORLD_SIZE=1", "ROLE_WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1",
           "TORCHELASTIC_RESTART_COUNT=0", "TORCHELASTIC_MAX_RESTARTS=3", "TORCHELASTIC_RUN_ID=job7",
           "TORCHELASTIC_USE_AGENT_STORE=False", "TORCH_NCCL_ASYNC_ERROR_HANDLING=1", "OMP_NUM_THREADS=1"}));
}

TEST_F(TorchrunFlags, ComeInEverySpellingAndFromVariables) {
  for (const Words& flags : {Words{"--nproc_per_node=3"}, Words{"--nproc", "3"},
                             Words{"--nproc-per-node", "1", "--nproc-per-node", "3", "--"}}) {
    EXPECT_EQ(run(shell(flags, "((RANK)) || echo $WORLD_SIZE")).output, "3\n");
  }
  const ScopedVariable workers("PET_NPROC_PER_NODE", "4");
  const ScopedVariable off("PET_MODULE", "0");
  EXPECT_EQ(run(shell({}, "((RANK)) || echo $WORLD_SIZE")).output, "4\n");
  EXPECT_EQ(run(shell(two, "((RANK)) || echo $WORLD_SIZE")).output, "2\n");
}

TEST_F(TorchrunFlags, EndAtTheProgram) {
  EXPECT_EQ(run({"run", "echo", "x", "--nproc_per_node=2", "-h", "--", "r${local_rank}", "$HOME", ""}).output,
            "x --nproc_per_node=2 -h -- r0 $HOME \n");
}

TEST_F(TorchrunFlags, ChoosePythonForScriptsAndModules) {
  const ScopedVariable python("PYTHON_EXEC", "echo");
  fs::permissions(scratch.write("a.py", "#!/bin/sh\necho direct\n"), fs::perms::owner_all);
  EXPECT_EQ(run({"run", "a.py", "1"}).output, "-u a.py 1\n");
  EXPECT_EQ(run({"run", "-m", "pack.age", "1"}).output, "-u -m pack.age 1\n");
  EXPECT_EQ(run({"run", "--no-python", "./a.py"}).output, "direct\n");
}

TEST_F(TorchrunFlags, GiveEachWorkerAVirtualDevice) {
  const ScopedVariable devices("CUDA_VISIBLE_DEVICES", "4,6");
  EXPECT_EQ(run(shell(two + Words{"--virtual-local-rank"},
                      "((RANK == 0)) || echo $LOCAL_RANK $CUDA_VISIBLE_DEVICES"))
                .output,
            "0 6\n");
}

TEST_F(TorchrunFlags, RouteEachStream) {
  const Outcome outcome = run(shell(two + Words{"--log-dir", "logs", "--rdzv-id=job", "-r", "0:1", "-t1:2"},
                                    "echo out$RANK; echo err$RANK >&2"));
  EXPECT_THAT(split(outcome.output, '\n'),
              ::testing::UnorderedElementsAre("err0", "out1", "[default1]:err1", ""));
  EXPECT_TRUE(log_folder().filename().string().starts_with("job_"));
  EXPECT_TRUE(contents(log_folder()) ==
              FileSet({{"attempt_0/0/stdout.log", "out0\n"}, {"attempt_0/1/stderr.log", "err1\n"}}));
}

TEST_F(TorchrunFlags, FilterAndPrefixTheConsole) {
  const Words flags{"--log-dir=logs", "--tee=3", "--local-ranks-filter=1",
                    "--log-line-prefix-template=<${rank} $role_name $x>"};
  EXPECT_EQ(run(shell(two + flags, "printf 'a\\r\\nb\\rc'")).output,
            "<1 default $x>a\r\n<1 default $x>b\r<1 default $x>c\n");
  EXPECT_EQ(read_file(log_folder() / "attempt_0/0/stdout.log"), "a\r\nb\rc");
}

TEST_F(TorchrunFlags, LoseAndMixNoLineOfWorkersThatWriteInPieces) {
  const Outcome outcome = run(shell(
      {"--nproc-per-node=8"}, "for ((i = 0; i < 3000; i++)); do printf \"$RANK \"; printf $i; echo; done"));
  std::vector<int> next(8);
  for (const std::string& line : split(trim(outcome.output), '\n')) {
    const int rank = line.at(0) - '0';
    ASSERT_EQ(line, std::to_string(rank) + " " + std::to_string(next.at(rank)++));
  }
  EXPECT_THAT(next, ::testing::Each(3000));
}

TEST_F(TorchrunFlags, ThatCannotBeHonouredAreRefusedByName) {
  const std::vector<std::pair<Words, std::string>> cases{
      {{"--numa-binding", "node"}, "--numa-binding is not supported"},
      {{"--logs_specs=mine"}, "--logs-specs is not supported"},
      {{"--rdzv-backend", "etcd"}, "--rdzv-backend etcd is not supported"},
      {{"--rdzv-conf", "store_type=file"}, "--rdzv-conf store_type=file is not supported"},
      {{"--spawn", "mpi"}, "--spawn is for lockstep train, not run"},
      {{"--nnodes", "3:2"}, "the maximum of --nnodes must be"},
      {{"--nnodes", "2", "--node-rank", "2"}, "--node-rank must be a whole number from 0 to 1"},
      {{"--nnodes", "2", "--rdzv-endpoint", "localhost:0"}, "a port other than 0"},
      {{"--tee", "4"}, "--tee must be"},
      {{"--signals-to-handle", "SIGKILL"}, "cannot handle 'SIGKILL'"},
      {{"--m", "1"}, "ambiguous flag '--m'"},
      {{"--standalone=1"}, "does not take any arguments"},
      {{"./absent"}, "cannot run the program ./absent"},
      {{"absent.py"}, "cannot read absent.py"}};
  for (const auto& [flags, message] : cases) {
    const Outcome outcome = run(shell(flags, "touch started"));
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr(message)));
  }
  EXPECT_FALSE(fs::exists(scratch / "started"));
  EXPECT_EQ(run(shell({"--event-log-handler", "null", "--rdzv-conf", "", "--monitor-interval", "5"}, "true"))
                .status,
            0);
}

}  // namespace
}  // namespace lockstep::test
