#include <sys/socket.h>

#include <csignal>
#include <list>
#include <thread>

#include "common/line_socket.hpp"
#include "common/sockets.hpp"
#include "common/text.hpp"
#include "launcher/job/protocol.hpp"
#include "launcher/net/uplink.hpp"
#include "tests/launcher/scripts.hpp"

// Several launchers on loopback, each standing for a node.
namespace lockstep::test {
namespace {

class Nodes : public Scripts {
 protected:
  Job& start(const Words& flags, const std::string& script) {
    return jobs.emplace_back(scratch.path(), shell(flags, script));
  }
  Words fixed(int nodes, int rank) const {
    return {"--nnodes", std::to_string(nodes), "--node-rank", std::to_string(rank), "--master-port", port};
  }
  Words elastic(const std::string& range, const std::string& settings = "last_call_timeout=0") const {
    return {"--nnodes",    range,   "--rdzv-backend=c10d", "--rdzv-endpoint=localhost:" + port,
            "--rdzv-conf", settings};
  }

  /// Sends bytes to node 0, and returns all that it answers before it hangs up.
  std::string knock(const std::string& bytes) const {
    const Descriptor socket = connect_to("127.0.0.1", std::stoi(port), 10);
    ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    std::string answer(4096, '\0');
    answer.resize(std::max<ssize_t>(0, ::recv(socket.get(), answer.data(), answer.size(), MSG_WAITALL)));
    return answer;
  }

  /// Says who it is, and runs until there is a file called `end`.
  const std::string steady =
      "echo rank $RANK of $WORLD_SIZE after $TORCHELASTIC_RESTART_COUNT; until [[ -e end ]]; do sleep 0.02; "
      "done";
  const BoundSocket reserved = reserve_port("127.0.0.1", 0);
  const std::string port = std::to_string(reserved.port);
  std::list<Job> jobs;
};

TEST_F(Nodes, NumberTheirRanksInNodeOrderWhateverTheirSizes) {
  const std::string script = "echo $GROUP_RANK $LOCAL_RANK $WORLD_SIZE $GROUP_WORLD_SIZE > rank-$RANK";
  ASSERT_TRUE(start(fixed(3, 2), script).prints("Joining"));
  start(fixed(3, 1) + Words{"--nproc-per-node=3"}, script);
  start(fixed(3, 0) + two, script);
  for (Job& job : jobs) EXPECT_EQ(job.wait().status, 0);
  EXPECT_EQ(read_file(scratch / "rank-1") + read_file(scratch / "rank-4") + read_file(scratch / "rank-5"),
            "0 1 6 3\n1 2 6 3\n2 0 6 3\n");
}

TEST_F(Nodes, NameTheOneThatDidNotCome) {
  const Words brief{"--rdzv-conf", "timeout=2"};
  start(fixed(3, 0) + brief, "true");
  start(fixed(3, 2), "true");
  for (Job& job : jobs) EXPECT_THAT(job.wait().errors(), ElementsAre(HasSubstr("missing: node 1")));
  const Outcome alone = start(fixed(2, 1) + brief, "true").wait();
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.errors(), ElementsAre(HasSubstr("node 0 did not answer at 127.0.0.1 port " + port)));
}

TEST_F(Nodes, TurnStrangersAwayWithoutDisturbingTheJob) {
  Job& host = start(fixed(2, 0), steady);
  Job& guest = start(fixed(2, 1), steady);
  ASSERT_TRUE(host.prints("rank 0 of 2") && guest.prints("rank 1 of 2"));
  std::vector<Descriptor> idle(300);
  for (Descriptor& socket : idle) socket = connect_to("127.0.0.1", std::stoi(port), 10);
  for (const std::string& bytes :
       {std::string("GET / HTTP/1.1\r\n\r\n"), std::string(1 << 20, 'x'), std::string("{\"hello\": 1}\n"),
        encode(launcher::Report(launcher::Leaving{SIGTERM}))}) {
    EXPECT_EQ(knock(bytes), "");
  }
  const std::string hello =
      encode(launcher::Report(launcher::Hello{"0.0.1", "none", "token", "old", 1, -1, 2, 2}));
  EXPECT_EQ(knock(hello), "");
  constexpr std::chrono::seconds patience{60};
  LineSocket proved("127.0.0.1", std::stoi(port), Secret(test_secret), launcher::launcher_channel, patience);
  proved.send(hello);
  proved.receive(patience);  // a ping
  EXPECT_THAT(proved.receive(patience).value_or(""), HasSubstr("version is 0.0.1 on old"));
  EXPECT_THAT(run(Words{"run"} + fixed(2, 1) + Words{"--no-python", "true"}).errors(),
              ElementsAre(HasSubstr("the program of the role default is true")));
  const std::vector<std::pair<Words, std::string>> cases{
      {fixed(2, 1) + Words{"--rdzv-id=other"}, "--rdzv-id is 'other'"},
      {fixed(3, 1), "--nnodes is 3"},
      {fixed(2, 1), "--node-rank 1 is taken"},
      {fixed(2, 0), "Address already in use"}};
  for (const auto& [flags, message] : cases) {
    const Outcome outcome = run(shell(flags, "true"));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr(message)));
  }
  EXPECT_THAT(run(Words{"doctor"} + fixed(2, 1)).errors(), ElementsAre(HasSubstr("the command is doctor")));
  scratch.write("end", "");
  for (Job& job : jobs) EXPECT_EQ(job.wait().status, 0);
}

TEST_F(Nodes, AllRestartAndAllNameTheRankThatFailed) {
  const std::string script =
      "echo start $TORCHELASTIC_RESTART_COUNT; ((RANK)) || { touch $MASTER_PORT; exec sleep 300; }; until [[ "
      "-e $MASTER_PORT ]]; do sleep 0.01; done; exit 7";
  for (const int rank : {0, 1}) start(fixed(2, rank) + Words{"--max-restarts=1"}, script);
  for (Job& job : jobs) {
    const Outcome outcome = job.wait();
    EXPECT_EQ(outcome.status, 7);
    EXPECT_THAT(outcome.output, HasSubstr("start 1"));
    EXPECT_THAT(outcome.errors(), AllOf(::testing::SizeIs(2), ::testing::Each(HasSubstr("rank 1 ("))));
  }
}

TEST_F(Nodes, NeverBlameAWorkerThatWasToldToStop) {
  for (int round = 0; round < 12; ++round) {
    jobs.clear();
    for (const int rank : {0, 1})
      start(fixed(2, rank), "((RANK == " + std::to_string(round % 2) + ")) && exit 7; exec sleep 300");
    for (Job& job : jobs) EXPECT_EQ(job.wait().status, 7);
  }
}

TEST_F(Nodes, LetANewOneTakeTheRankOfOneThatHasGoneSilent) {
  const Words restarts{"--max-restarts=1"};
  start(fixed(2, 0) + restarts, steady);
  const Job& silent = start(fixed(2, 1), steady);
  ASSERT_TRUE(silent.prints("rank 1"));
  silent.send(SIGSTOP);
  std::this_thread::sleep_for(std::chrono::seconds(7));
  EXPECT_TRUE(start(fixed(2, 1), steady).prints("rank 1 of 2 after 1"));
}

TEST_F(Nodes, FailWhenAnyIsLostAndNoRestartIsLeft) {
  for (const int lost : {0, 1}) {
    const std::array nodes{&start(fixed(2, 0), steady), &start(fixed(2, 1), steady)};
    ASSERT_TRUE(nodes[0]->prints("rank 0") && nodes[1]->prints("rank 1"));
    nodes.at(lost)->send(SIGKILL);
    const Outcome outcome = nodes.at(1 - lost)->wait();
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.errors(), ElementsAre(HasSubstr("lost node " + std::to_string(lost))));
    EXPECT_THAT(nodes.at(1 - lost)->leftovers(), IsEmpty());
  }
}

TEST_F(Nodes, WaitForNodeZeroToBeStartedAgain) {
  const Words restarts{"--max-restarts=1"};
  Job& host = start(fixed(2, 0) + restarts, steady);
  Job& guest = start(fixed(2, 1) + restarts, steady);
  ASSERT_TRUE(guest.prints("rank 1"));
  host.send(SIGKILL);
  ASSERT_TRUE(guest.prints("waiting 900 s for it to come back"));
  host.wait();
  Job& again = start(fixed(2, 0) + restarts, steady);
  ASSERT_TRUE(again.prints("rank 0 of 2"));
  scratch.write("end", "");
  EXPECT_EQ(again.wait().status, 0);
  EXPECT_EQ(guest.wait().status, 0);
}

TEST_F(Nodes, ComeAndGoInAnElasticJobWithoutSpendingRestarts) {
  Job& host = start(elastic("1:2"), steady);
  ASSERT_TRUE(host.prints("rank 0 of 1 after 0"));
  Job& first = start(elastic("1:2") + two, steady);
  ASSERT_TRUE(host.prints("rank 0 of 3 after 0"));
  Job& spare = start(elastic("1:2") + Words{"--nproc-per-node=3"}, steady);
  ASSERT_TRUE(spare.prints("as a spare"));
  first.send(SIGTERM);
  EXPECT_EQ(first.wait().status, 128 + SIGTERM);
  ASSERT_TRUE(spare.prints("rank 3 of 4 after 0"));
  spare.send(SIGKILL);
  ASSERT_TRUE(host.prints("lost node 1"));
  scratch.write("end", "");
  EXPECT_EQ(host.wait().status, 0);
}

TEST_F(Nodes, AllStopForASignalToOneOfAFixedJob) {
  for (const int rank : {0, 1})
    start(fixed(2, rank) + Words{"--max-restarts=1"}, "trap 'exit 75' TERM; echo ready; sleep 300 & wait");
  for (const Job& job : jobs) ASSERT_TRUE(job.prints("ready"));
  jobs.back().send(SIGTERM);
  for (Job& job : jobs) EXPECT_EQ(job.wait().status, 75);
}

}  // namespace
}  // namespace lockstep::test
