#include <csignal>

#include "common/text.hpp"
#include "tests/launcher/scripts.hpp"

namespace lockstep::test {
namespace {

class Supervision : public Scripts {
 protected:
  /// Rank 0 takes 3 s to save after SIGTERM. Rank 1 crashes once there is a file called `crash`.
  Words slow_saver(const std::string& grace) const {
    for (const char* name : {"pid", "saved", "crash"}) fs::remove(scratch / name);
    return shell(two + Words{"--shutdown-timeout", grace}, R"(
      if ((RANK)); then until [[ -e crash ]]; do sleep 0.01; done; exit 7; fi
      trap 'sleep 3; touch saved; exit 0' TERM; echo $$ > pid; sleep 300 & wait)");
  }
};

TEST_F(Supervision, EndsTheJobAtOnceWithTheStatusOfTheRankThatFailed) {
  Job job(
      scratch.path(),
      shell(two,
            "((RANK)) || exec sleep 300; sleep 300 & setsid sleep 300 & sleep 0.2; echo $$ > pid; exit 7"));
  number_in("pid");
  EXPECT_TRUE(eventually([&] { return !is_running(job.pid()); }, 2));
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 7);
  EXPECT_THAT(outcome.errors(), ElementsAre(AllOf(HasSubstr("rank 1 ("), HasSubstr("exited with status 7"))));
  EXPECT_THAT(job.leftovers(), IsEmpty());
}

TEST_F(Supervision, LeavesNothingWhenTheLauncherIsKilled) {
  Job job(
      scratch.path(),
      shell(two, "env -i sleep 300 & echo $! > bare-$RANK; setsid sleep 300 & echo $! > daemon-$RANK; wait"));
  for (const char* name : {"daemon-0", "daemon-1"}) number_in(name);
  ASSERT_THAT(job.leftovers(), ::testing::SizeIs(::testing::Ge(7U)));
  job.send(SIGKILL);
  EXPECT_TRUE(eventually([&] { return job.leftovers().empty(); }, 2));
  EXPECT_TRUE(ends("bare-0") && ends("bare-1"));
}

TEST_F(Supervision, SparesAChildThatItInherited) {
  const Words wrapper{"bash", "-c", "sleep 300 & echo $! > pid; exec \"$@\"", "-", lockstep_program()};
  Job job(scratch.path(), shell({}, "true"), wrapper);
  EXPECT_EQ(job.wait().status, 0);
  EXPECT_TRUE(is_running(number_in("pid")));
}

TEST_F(Supervision, ReportsAKillAsAShellWould) {
  EXPECT_EQ(run(shell(two, "((RANK)) || kill -SEGV $$")).status, 128 + SIGSEGV);
}

TEST_F(Supervision, BlamesTheRankThatEndedFirstThoughItsErrorFileIsSlowToRead) {
  const char* script = R"(((RANK)) && exec sleep 300; printf %5000000s > $TORCHELASTIC_ERROR_FILE; exit 7)";
  EXPECT_EQ(run(shell(two, script)).status, 7);
}

TEST_F(Supervision, BlamesTheRankThatRecordedItsErrorFirst) {
  const Outcome outcome = run(shell(two, R"(
    if ((RANK == 0)); then until [[ -e recorded ]]; do sleep 0.01; done; sleep 0.1; exit 5; fi
    trap 'exit 1' TERM
    echo '{"message": {"message": "ValueError: bad", "extraInfo": {"py_callstack": "line 3"}}}' > $TORCHELASTIC_ERROR_FILE
    touch recorded; sleep 300 & wait)"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output,
              AllOf(HasSubstr("rank 1 ("), HasSubstr("failed: ValueError: bad\n       line 3")));
}

TEST_F(Supervision, GivesTheShutdownTimeoutAfterASignalAndAfterACrash) {
  for (const bool crash : {false, true}) {
    for (const std::string grace : {"5", "1"}) {
      Job job(scratch.path(), slow_saver(grace));
      number_in("pid");
      crash ? void(scratch.write("crash", "")) : job.send(SIGTERM);
      EXPECT_EQ(job.wait().status, crash ? 7 : 128 + SIGTERM);
      EXPECT_EQ(fs::exists(scratch / "saved"), grace == "5") << crash;
    }
  }
}

TEST_F(Supervision, GivesTheShutdownTimeoutToAProgramBehindAWrapper) {
  scratch.write("inner", "trap 'sleep 1; touch saved; exit' TERM; echo $$ > pid; sleep 300 & wait");
  Job job(scratch.path(), shell({}, "bash inner; echo over"));
  number_in("pid");
  job.send(SIGTERM);
  job.wait();
  EXPECT_TRUE(fs::exists(scratch / "saved"));
}

TEST_F(Supervision, DoesNotClaimToHaveSavedWhenARankWasKilled) {
  const ScopedVariable timeout("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "0.2");
  const Outcome outcome = run(shell(two,
                                    "trap '' TERM; ((RANK)) || { touch ready; exec sleep 20; }; until [[ -e "
                                    "ready ]]; do sleep 0.01; done; exit 75"));
  EXPECT_EQ(outcome.status, 128 + SIGKILL);
  EXPECT_THAT(outcome.errors(), ElementsAre(AllOf(HasSubstr("rank 0 ("), HasSubstr("did not stop in time"))));
}

TEST_F(Supervision, LosesNoOutputToASlowReaderAndStillHearsSignalsBehindAStuckOne) {
  const auto behind = [](const std::string& reader) {
    return Words{"bash", "-c", reader, "-", lockstep_program()};
  };
  EXPECT_EQ(Job(scratch.path(), shell(two + Words{"--hang-timeout=2"}, "seq 2000000"),
                behind("\"$@\" | { sleep 4; wc -l; }"))
                .wait()
                .output,
            "4000000\n");

  Job job(scratch.path(),
          shell(two, "trap 'seq 100000; exit 75' TERM; yes & sleep 1; echo $$ > pid-$RANK; wait"),
          behind("exec \"$@\" > >(sleep 300) 2>&1"));
  for (const char* name : {"pid-0", "pid-1"}) number_in(name);
  job.send(SIGTERM);
  EXPECT_EQ(job.wait().status, 75);
}

TEST_F(Supervision, PassesSignalsOnAsThemselves) {
  Job job(scratch.path(),
          shell({}, "trap 'echo user' USR1; trap 'exit 75' HUP; echo ready; while :; do sleep 0.01; done"));
  ASSERT_TRUE(job.prints("ready"));
  job.send(SIGUSR1);
  ASSERT_TRUE(job.prints("user"));
  job.send(SIGHUP);
  EXPECT_EQ(job.wait().status, 75);
}

TEST_F(Supervision, RestartsAllWorkersOnANewPortUntilTheBudgetIsSpent) {
  const std::string script =
      "echo $TORCHELASTIC_RESTART_COUNT >> counts-$RANK; ((RANK)) && echo $MASTER_PORT >> ports && exit;"
      "until [[ $(tail -n1 counts-1) == $TORCHELASTIC_RESTART_COUNT ]]; do sleep 0.01; done; sleep 0.1; exit "
      "9";
  const Outcome outcome = run(shell(two + Words{"--max-restarts", "2"}, script));
  EXPECT_EQ(outcome.status, 9);
  EXPECT_THAT(outcome.output, HasSubstr("Restarting (2 of 2)"));
  EXPECT_EQ(read_file(scratch / "counts-1"), "0\n1\n2\n");
  const Words ports = split(read_file(scratch / "ports"), '\n');
  EXPECT_NE(ports.at(0), ports.at(1));
}

TEST_F(Supervision, NeverRestartsAfterBadInputOrAStop) {
  for (const int status : {2, 75}) {
    const Outcome outcome =
        run(shell({"--max-restarts", "2"}, "echo started; exit " + std::to_string(status)));
    EXPECT_EQ(outcome.status, status);
    EXPECT_THAT(split(outcome.output, '\n'), ::testing::Contains("started").Times(1));
  }
}

TEST_F(Supervision, NamesTheStoppedRankOfAnyProgramThatFallsSilent) {
  const Outcome outcome = run(shell(two + Words{"--hang-timeout", "2"}, R"(
    ((RANK)) || exec sleep 300
    for i in {1..8}; do echo working; sleep 0.4; done; echo done; kill -STOP $$)"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("done"));
  EXPECT_THAT(outcome.errors(),
              ElementsAre(AllOf(HasSubstr("rank 1 ("), HasSubstr("its process is stopped"))));
}

TEST_F(Supervision, OutlivesItsConsole) {
  const Words pipeline{"bash", "-c", "\"$@\" | head -n1; exit ${PIPESTATUS[0]}", "-", lockstep_program()};
  EXPECT_EQ(Job(scratch.path(), shell(two, "seq 500000"), pipeline).wait().status, 0);
}

}  // namespace
}  // namespace lockstep::test
