#include "common/errors.hpp"
#include "common/sockets.hpp"
#include "tests/end_to_end/hosts.hpp"

namespace lockstep::test {
namespace {

/// The job's owner has the secret that Lockstep makes by default. The parameter says whether the others are
/// on another host, or on loopback.
class Strangers : public Hosts, public ::testing::WithParamInterface<bool> {
 protected:
  static Words with_home(const fs::path& home) {
    return {"env", "--unset=LOCKSTEP_SECRET", "--unset=XDG_CONFIG_HOME", "HOME=" + home.string()};
  }
  Words as_rank(int rank) const {
    return {"env",
            fmt::format("RANK={}", rank),
            "WORLD_SIZE=2",
            "MASTER_ADDR=" + master,
            "MASTER_PORT=29500",
            worker_program()};
  }

  /// With another secret, with none, and as another user, who may only read the programs wherever they are
  /// built.
  void expect_all_refused(const Words& arguments, const Words& program) {
    const fs::path open = scratch / "open";
    scratch.write("open/job.yaml", read_file(scratch / "job.yaml"));
    fs::permissions(open, fs::perms::all);
    fs::permissions(scratch.path(), fs::perms::others_exec, fs::perm_options::add);
    const Words other_user{"setpriv",
                           "--reuid=65534",
                           "--regid=65534",
                           "--clear-groups",
                           "--inh-caps=+dac_read_search",
                           "--ambient-caps=+dac_read_search"};
    const std::vector<std::pair<Words, std::string>> strangers{
        {{"env", "LOCKSTEP_SECRET=another"}, "set LOCKSTEP_SECRET to the same text"},
        {with_home(open / "new"), "copy ~/.config/lockstep/secret from"},
        {other_user + with_home(open / "nobody") + Words{"TMPDIR=" + open.string()},
         "copy ~/.config/lockstep/secret from"}};
    for (const auto& [who, advice] : strangers) {
      // Whoever is let in is told how the job's seed differs.
      const Outcome outcome = Job("/", arguments + Words{"seed=1", "save_folder=" + unique_token()},
                                  hosts->on(elsewhere, open) + who + program)
                                  .wait();
      EXPECT_EQ(outcome.status, 2) << outcome.output;
      EXPECT_THAT(outcome.errors(),
                  ElementsAre(AllOf(HasSubstr("another secret"), HasSubstr(advice), Not(HasSubstr("seed")))));
      EXPECT_THAT(outcome.output, Not(::testing::ContainsRegex("Rank [0-9]|Node [0-9] of")));
    }
  }

  void expect_the_result_of_an_undisturbed_job() {
    const std::string secret(trim(read_file(scratch / "owner/.config/lockstep/secret")));
    for (const Job& job : jobs) {
      ASSERT_TRUE(eventually([&] { return !is_running(job.pid()); })) << job.output();
      EXPECT_THAT(job.output(), Not(HasSubstr(secret)));
    }
    expect_all_to_end(0);
    train(workers(2) + Words{"save_folder=expected"});
    EXPECT_TRUE(contents(scratch / "run/final") == contents(scratch / "expected/final"));
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(scratch / "run"))
      EXPECT_FALSE(entry.is_regular_file() && read_file(entry).find(secret) != std::string::npos) << entry;
  }

  const int elsewhere = GetParam() ? 1 : 0;
  const std::string master = GetParam() ? "10.77.0.1" : "127.0.0.1";
  const ScopedVariable threads{"OMP_NUM_THREADS", "1"};
  const Words owner = with_home(scratch / "owner");
};

TEST_P(Strangers, LaunchersAreRefused) {
  const auto node = [&](int rank) {
    return command({"--nnodes=2", "--master-addr=" + master, fmt::format("--node-rank={}", rank)});
  };
  ASSERT_TRUE(start(0, node(0), owner + Words{lockstep_program()}).prints("waiting for the others"));
  expect_all_refused(node(1), {lockstep_program()});
  EXPECT_TRUE(jobs.front().prints("refused a launcher"));
  start(elsewhere, node(1), owner + Words{lockstep_program()});
  expect_the_result_of_an_undisturbed_job();
}

TEST_P(Strangers, WorkersAreRefusedByABareRankZero) {
  start(0, {"job.yaml"}, owner + as_rank(0));
  expect_all_refused({"job.yaml"}, as_rank(1));
  start(elsewhere, {"job.yaml"}, owner + as_rank(1));
  expect_the_result_of_an_undisturbed_job();
}

INSTANTIATE_TEST_SUITE_P(Places, Strangers, ::testing::Bool(),
                         [](const auto& it) { return it.param ? "another_host" : "loopback"; });

TEST_F(Training, ALaunchersStoreTakesOnlyItsOwnWorkersAndThenCloses) {
  const std::string port = std::to_string(reserve_port("127.0.0.1", 0).port);
  const std::string script = "#!/bin/bash\nwhile ((RANK)) && [[ ! -e go ]]; do sleep 0.05; done\nexec " +
                             shell_word(worker_program()) + " \"$@\"\n";
  fs::permissions(scratch.write("late", script), fs::perms::owner_all);
  const Job job(scratch.path(), command(workers(2) + Words{"--worker=late", "--master-port=" + port,
                                                           "max_duration=100000ep"}));
  const Outcome bare =
      Job(scratch.path(), {"job.yaml"},
          {"env", "RANK=1", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", "MASTER_PORT=" + port, worker_program()})
          .wait();
  EXPECT_EQ(bare.status, 2);
  EXPECT_THAT(bare.errors(), ElementsAre(HasSubstr("another secret")));
  scratch.write("go", "");
  ASSERT_TRUE(reaches(2)) << job.output();
  EXPECT_THROW(connect_to("127.0.0.1", std::stoi(port), 5), Failure);
}

}  // namespace
}  // namespace lockstep::test
