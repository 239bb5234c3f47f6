#include <array>
#include <csignal>
#include <iostream>
#include <random>
#include <thread>

#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"
#include "tests/support/test_hosts.hpp"

// Random faults over one run. LOCKSTEP_DRILL_FAULTS and LOCKSTEP_DRILL_SEED choose them; see `make drill`.
namespace lockstep::test {
namespace {

enum class Fault { kill_worker, kill_launcher, freeze_worker, terminate, kill_in_save, fill_disk };
constexpr std::array fault_names{"SIGKILL of a worker",   "SIGKILL of the launcher",
                                 "SIGSTOP of a worker",   "SIGTERM",
                                 "SIGKILL during a save", "a full disk"};

int setting(const char* name, int usual) {
  return static_cast<int>(parse_integer(environment_variable(name).value_or("")).value_or(usual));
}

class Drill : public Training {
 protected:
  ~Drill() override { unmount(disk); }

  std::size_t count_in_output(const std::string& text) const {
    const std::string output = job->output();
    std::size_t count = 0;
    for (std::size_t at = 0; (at = output.find(text, at)) != std::string::npos; ++at) ++count;
    return count;
  }
  bool is_saving() const {
    std::error_code none;
    for (const fs::directory_entry& entry : fs::directory_iterator(disk / "run/checkpoints", none)) {
      if (entry.path().extension() == ".partial") return true;
    }
    return false;
  }

  /// A restart that is announced is the launcher's to make; otherwise the same command is run again.
  void expect_restart_after(const std::function<void()>& fault) {
    const std::size_t before = count_in_output("Restarting");
    fault();
    ASSERT_TRUE(eventually([&] { return count_in_output("Restarting") > before; })) << job->output();
  }
  void expect_end(const ::testing::Matcher<int>& status) {
    const Outcome outcome = job->wait();
    EXPECT_THAT(outcome.status, status) << outcome.output;
    EXPECT_THAT(outcome.output, Not(HasSubstr("damaged")));
    EXPECT_TRUE(eventually([&] { return job->leftovers().empty(); }, 5)) << join(job->leftovers());
    job.reset();
  }

  /// Most faults come in training, and some while the workers start.
  void await_moment(Fault fault) {
    if (!job) job.emplace(scratch.path(), command(arguments), throttled());
    if (fault < Fault::kill_in_save && random() % 4 == 0) {
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 600));
    } else {
      ASSERT_TRUE(reaches(last_step("disk/run") + 1 + random() % 12, "disk/run")) << job->output();
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 50));
    }
    ASSERT_TRUE(eventually([&] { return job->worker(0) && job->worker(1); })) << job->output();
  }

  void inject(Fault fault) {
    const pid_t worker =
        job->worker(fault == Fault::kill_in_save ? 0 : static_cast<int>(random() % 2)).value();
    switch (fault) {
      case Fault::kill_in_save:
        ASSERT_TRUE(eventually([&] { return is_saving(); }));
        [[fallthrough]];
      case Fault::kill_worker:
        return expect_restart_after([&] { ::kill(worker, SIGKILL); });
      case Fault::freeze_worker:
        return expect_restart_after([&] { ::kill(worker, SIGSTOP); });
      case Fault::kill_launcher:
        job->send(SIGKILL);
        return expect_end(128 + SIGKILL);
      case Fault::terminate:
        job->send(SIGTERM);
        return expect_end(75);
      case Fault::fill_disk:
        eventually([&] {
          fill_disk(disk);
          return !is_running(job->pid());
        });
        EXPECT_THAT(job->output(), HasSubstr("No space left on device"));
        expect_end(::testing::AnyOf(1, 2));
        fs::remove(disk / "ballast");
    }
  }

  const int faults = setting("LOCKSTEP_DRILL_FAULTS", 8);
  const fs::path disk = scratch / "disk";
  std::mt19937 random{static_cast<unsigned>(setting("LOCKSTEP_DRILL_SEED", 17))};
  Words arguments;
  std::optional<Job> job;
};

TEST_F(Drill, ARunUnderRandomFaultsEndsBitIdenticalToAnUnbrokenOne) {
  if (!mount_small_disk(disk, 32 << 20) || !mount_small_disk("/dev/shm", 32 << 20))
    GTEST_SKIP() << "mounting a small disk needs root";
  const Words run = workers(2) + Words{"max_duration=" + std::to_string(50 + 25 * faults) + "ba",
                                       "save_best={metric: eval/loss}"};
  train(run + Words{"save_folder=expected"});
  arguments = run + Words{"save_folder=disk/run", "save_interval=3ba", "save_num_checkpoints_to_keep=1",
                          "--max-restarts=20", "--hang-timeout=6"};

  // Dealt like cards, so that a short drill has every kind too.
  std::vector<Fault> deck(faults);
  for (int card = 0; card < faults; ++card) deck[card] = static_cast<Fault>(card % fault_names.size());
  std::shuffle(deck.begin(), deck.end(), random);
  for (const Fault fault : deck) {
    ASSERT_NO_FATAL_FAILURE(await_moment(fault));
    std::cout << "after step " << last_step("disk/run") << ": " << fault_names.at(static_cast<int>(fault))
              << '\n'
              << std::flush;
    ASSERT_NO_FATAL_FAILURE(inject(fault));
  }
  if (!job) job.emplace(scratch.path(), command(arguments));
  expect_end(0);

  // final/ is the best step's, so the last checkpoint stands for the rest.
  EXPECT_TRUE(contents(disk / "run/final") == contents(scratch / "expected/final"));
  const std::int64_t last = checkpoints("expected").back();
  EXPECT_TRUE(contents(RunFolder(disk / "run").checkpoint(last)) ==
              contents(RunFolder(scratch / "expected").checkpoint(last)));
  expect_same_run("disk/run", "expected");
  EXPECT_TRUE(fs::is_empty("/dev/shm"));
  for (const auto& [name, content] : contents(disk / "run")) {
    EXPECT_THAT(name, Not(::testing::ContainsRegex("partial|removed|set-aside")));
  }
}

}  // namespace
}  // namespace lockstep::test
