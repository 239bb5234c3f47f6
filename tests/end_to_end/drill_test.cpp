#include <csignal>
#include <iostream>
#include <random>
#include <thread>

#include "common/run_events.hpp"
#include "common/sockets.hpp"
#include "tests/end_to_end/language.hpp"
#include "tests/support/test_hosts.hpp"

// Random faults over whole runs. LOCKSTEP_DRILL_FAULTS and LOCKSTEP_DRILL_SEED choose them; see `make drill`.
namespace lockstep::test {
namespace {

Words drilled_tasks() {
  if (!environment_variable("LOCKSTEP_TEST_ALL")) return {"lora_classifier", "negatives", "lisa"};
  return {
      "lora_classifier", "decoder_classifier", "token_classification", "mlm", "negatives", "views", "lisa",
      "reweight"};
}

int setting(const char* name, int usual) {
  return static_cast<int>(parse_integer(environment_variable(name).value_or("")).value_or(usual));
}

class Drill : public Language {
 protected:
  struct Fault {
    std::string name;
    std::function<void()> inject;
    bool loses_no_step = false;
    bool may_hit_start_up = true;
  };

  ~Drill() override { unmount(disk); }

  void SetUp() override {
    if (!mount_small_disk(disk, 32 << 20) || !mount_small_disk("/dev/shm", 32 << 20))
      GTEST_SKIP() << "mounting a small disk needs root";
  }

  /// Starts the launchers that the job lacks.
  virtual void start_job(const Words& program) = 0;
  /// Into the folder `expected`.
  virtual void train_unbroken(const Words& settings) {
    train(settings + workers(2) + Words{"save_folder=expected"});
  }
  /// Null while it is not running.
  virtual std::optional<pid_t> worker(int rank) const = 0;

  std::size_t count_in_output(const std::string& text) const {
    const std::string output = job->output();
    std::size_t count = 0;
    for (std::size_t at = 0; (at = output.find(text, at)) != std::string::npos; ++at) ++count;
    return count;
  }
  void expect_restart_after(const std::function<void()>& fault) {
    const std::size_t before = count_in_output("Restarting");
    fault();
    ASSERT_TRUE(eventually([&] { return count_in_output("Restarting") > before; })) << job->output();
  }
  Fault signal_to_rank(int rank, int signal) {
    const auto send = [=, this] {
      EXPECT_TRUE(eventually([&] { return ::kill(worker(rank).value_or(INT32_MAX), signal) == 0; }));
    };
    return {fmt::format("{} of rank {}", signal == SIGKILL ? "SIGKILL" : "SIGSTOP", rank),
            [=, this] { expect_restart_after(send); }, true};
  }
  static void expect_end(std::optional<Job>& launcher, const ::testing::Matcher<int>& status) {
    const Outcome outcome = launcher->wait();
    EXPECT_THAT(outcome.status, status) << outcome.output;
    EXPECT_THAT(outcome.output, Not(HasSubstr("damaged")));
    EXPECT_TRUE(eventually([&] { return launcher->leftovers().empty(); }, 5)) << join(launcher->leftovers());
    launcher.reset();
  }
  static Fault signal_to_launcher(const std::string& name, std::optional<Job>& launcher, int signal) {
    const auto inject = [&launcher, signal] {
      launcher->send(signal);
      expect_end(launcher, signal == SIGKILL ? 128 + SIGKILL : 75);
    };
    return {fmt::format("{} of {}", signal == SIGKILL ? "SIGKILL" : "SIGTERM", name), inject,
            signal != SIGKILL};
  }

  /// The step after which the job has last started training, once it has.
  std::int64_t await_training() const {
    // The first new rows may be those of a rescued step, which come before the start is recorded.
    for (int round = 0; round < 2; ++round)
      EXPECT_TRUE(reaches(last_step("disk/run") + 1, "disk/run")) << job->output();
    return read_events(RunFolder(disk / "run")).starts.back().step;
  }

  /// Trains the unbroken run, and then another through `usual` faults, or its share of those that are asked
  /// for. They are dealt like cards, so that a short drill has the first kinds.
  void run_through(const std::vector<Fault>& kinds, int usual, const Words& task) {
    const int runs = static_cast<int>(drilled_tasks().size()) + 4;
    const int faults = (setting("LOCKSTEP_DRILL_FAULTS", usual * runs) + runs - 1) / runs;
    arguments = task + Words{fmt::format("max_duration={}ba", 100 + 40 * faults)};
    train_unbroken(arguments + Words{"save_interval=1000ba"});
    arguments = arguments + Words{"save_interval=3ba", "save_num_checkpoints_to_keep=1",
                                  "--max-restarts=1000", "--hang-timeout=6"};
    std::vector<Fault> deck;
    deck.reserve(faults);
    for (int card = 0; card < faults; ++card) deck.push_back(kinds[card % kinds.size()]);
    std::shuffle(deck.begin(), deck.end(), random);

    std::int64_t finished = 0;  // by the last fault, if that must lose none of it
    int redone = 0;
    for (const Fault& fault : deck) {
      start_job(with_slow_io(3) + Words{lockstep_program()});
      const bool hits_start_up = fault.may_hit_start_up && random() % 4 == 0;
      if (!hits_start_up) {
        ASSERT_NO_FATAL_FAILURE(expect_to_go_on_after(std::exchange(finished, 0), redone));
        ASSERT_TRUE(reaches(last_step("disk/run") + random() % 12, "disk/run")) << job->output();
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % (hits_start_up ? 600 : 50)));
      ASSERT_TRUE(eventually([&] { return worker(0) && worker(1); })) << job->output();
      const auto step = static_cast<std::int64_t>(last_step("disk/run"));
      std::cout << "after step " << step << ": " << fault.name << '\n' << std::flush;
      if (!hits_start_up) finished = step;
      if (!fault.loses_no_step) finished = 0;
      ASSERT_NO_FATAL_FAILURE(fault.inject());
    }
    start_job(with_slow_io(3) + Words{lockstep_program()});
    expect_to_go_on_after(finished, redone);
    std::cout << faults << " faults; after " << redone
              << " of those that must lose no step, one was done again\n";
    job->send(SIGTERM);
    expect_end(job, 75);
    arguments.emplace_back("save_interval=1000ba");
  }

  void expect_to_go_on_after(std::int64_t finished, int& redone) const {
    const std::int64_t start = await_training();
    ASSERT_GE(start, finished - 1)
        << job->output();  // one rank may have logged the step that another has in flight
    redone += start < finished ? 1 : 0;
  }

  void expect_nothing_left() const {
    EXPECT_TRUE(fs::is_empty("/dev/shm"));
    for (const auto& [name, content] : contents(disk))
      EXPECT_THAT(name, Not(::testing::ContainsRegex("partial|removed|rescued|set-aside")));
  }
  void expect_bit_identical() const {
    // final/ may be the best step's, so the last checkpoint stands for the rest.
    EXPECT_TRUE(contents(disk / "run/final") == contents(scratch / "expected/final"));
    const std::int64_t last = checkpoints("expected").back();
    EXPECT_TRUE(contents(RunFolder(disk / "run").checkpoint(last)) ==
                contents(RunFolder(scratch / "expected").checkpoint(last)));
    expect_same_rows(disk / "run", scratch / "expected", 0);
  }

  const fs::path disk = scratch / "disk";
  const ScopedVariable threads{"OMP_NUM_THREADS", "1"};
  std::mt19937 random{static_cast<unsigned>(setting("LOCKSTEP_DRILL_SEED", 17))};
  Words arguments;
  std::optional<Job> job;  ///< node 0's launcher
};

class DrillOnOneNode : public Drill {
 protected:
  void start_job(const Words& program) override {
    if (!job)
      job.emplace(scratch.path(), command(arguments + workers(2) + Words{"save_folder=disk/run"}), program);
  }
  std::optional<pid_t> worker(int rank) const override { return job->worker(rank); }

  void kill_in_a_save() {
    ASSERT_TRUE(eventually([&] {
      std::error_code none;
      return std::ranges::any_of(fs::directory_iterator(disk / "run/checkpoints", none),
                                 [](const fs::path& path) { return path.extension() == ".partial"; });
    }));
    signal_to_rank(0, SIGKILL).inject();
  }
  void run_out_of_space() {
    eventually([&] {
      fill_disk(disk);
      return !is_running(job->pid()) || count_in_output("No space left on device") > 0;
    });
    EXPECT_THAT(job->output(), HasSubstr("No space left on device"));
    job->send(SIGTERM);
    expect_end(job, ::testing::AnyOf(1, 2, 75));
    fs::remove(disk / "ballast");
  }

  std::vector<Fault> faults_of_node() {
    return {signal_to_rank(0, SIGKILL),
            signal_to_rank(1, SIGKILL),
            {"SIGKILL of rank 0 in a save", [this] { kill_in_a_save(); }, true, false},
            signal_to_launcher("the launcher", job, SIGKILL),
            signal_to_launcher("the launcher", job, SIGTERM),
            {"a full disk", [this] { run_out_of_space(); }, false, false},
            signal_to_rank(0, SIGSTOP),
            signal_to_rank(1, SIGSTOP)};
  }
  void finish() {
    start_job({lockstep_program()});
    expect_end(job, 0);
    expect_bit_identical();
    expect_nothing_left();
  }
};

TEST_F(DrillOnOneNode, EndsBitIdenticalWhenSharded) {
  std::vector<Fault> kinds = faults_of_node();
  for (Fault& fault : kinds) fault.loses_no_step = fault.name.starts_with("SIGTERM");
  ASSERT_NO_FATAL_FAILURE(
      run_through(kinds, 6, causal("llama") + Words{"model.shard=true", "save_best={metric: eval/loss}"}));
  finish();
}

class DrillOfTask : public DrillOnOneNode, public ::testing::WithParamInterface<std::string> {};

TEST_P(DrillOfTask, EndsBitIdenticalToAnUnbrokenRun) {
  random.discard(GetParam().size());  // so that the tasks get other faults
  const std::vector<Fault> kinds = faults_of_node();
  const int usual = GetParam() == drilled_tasks().front() ? static_cast<int>(kinds.size()) : 1;
  ASSERT_NO_FATAL_FAILURE(
      run_through(kinds, usual, tasks().at(GetParam()) + Words{"save_best={metric: eval/loss}"}));
  finish();
}

INSTANTIATE_TEST_SUITE_P(Tasks, DrillOfTask, ::testing::ValuesIn(drilled_tasks()),
                         [](const auto& it) { return it.param; });

/// An elastic job of launchers on loopback, each with a run folder of its own.
class DrillOnNodes : public Drill {
 protected:
  void start_node(std::optional<Job>& node, const std::string& folder, const Words& program) const {
    const std::string settings = fmt::format("last_call_timeout=0,is_host={}", &node == &job);
    const Words meet{"--nnodes=2:3", fmt::format("--rdzv-endpoint=127.0.0.1:{}", port.port),
                     "--rdzv-conf=" + settings};
    node.emplace(scratch.path(),
                 command(arguments + meet + workers(per_node) + Words{"save_folder=disk/" + folder}),
                 program);
  }
  void start_job(const Words& program) override {
    if (!job) start_node(job, "run", program);
    if (!second) start_node(second, "second", program);
  }
  std::optional<pid_t> worker(int rank) const override {
    return (rank < per_node ? job : second)->worker(rank);
  }

  std::vector<Fault> faults_of_nodes() {
    std::vector<Fault> kinds{signal_to_launcher("node 0", job, SIGKILL),
                             signal_to_rank(0, SIGKILL),
                             signal_to_launcher("node 1", second, SIGKILL),
                             signal_to_launcher("node 1", second, SIGTERM),
                             signal_to_rank(1, SIGKILL),
                             signal_to_rank(0, SIGSTOP)};
    for (Fault& fault : kinds) fault.loses_no_step = true;
    return kinds;
  }
  void finish() {
    expect_end(second, 75);
    start_job({lockstep_program()});
    expect_end(job, 0);
    expect_end(second, 0);
    expect_nothing_left();
  }

  const BoundSocket port = reserve_port("127.0.0.1", 0);
  std::optional<Job> second;
  int per_node = 1;  ///< workers
};

class DrillOnShardedNodes : public DrillOnNodes {
 protected:
  DrillOnShardedNodes() { per_node = 2; }

  void train_unbroken(const Words& settings) override {
    const Words drilled = std::exchange(arguments, settings);
    start_job({lockstep_program()});
    expect_end(job, 0);
    expect_end(second, 0);
    fs::copy(disk / "run", scratch / "expected", fs::copy_options::recursive);
    fs::remove_all(disk / "run");
    arguments = drilled;
  }
};

TEST_F(DrillOnShardedNodes, EndsBitIdenticalAndLosesNoStepWithOneNode) {
  std::vector<Fault> kinds = faults_of_nodes();
  kinds.insert(kinds.begin(), signal_to_rank(3, SIGKILL));
  kinds.push_back(signal_to_rank(2, SIGSTOP));
  ASSERT_NO_FATAL_FAILURE(
      run_through(kinds, 6, causal("llama") + Words{"model.shard=node", "save_best={metric: eval/loss}"}));
  finish();
  expect_bit_identical();
}

TEST_F(DrillOnNodes, EndsBitIdenticalWhereEachLostNodeComesBack) {
  ASSERT_NO_FATAL_FAILURE(
      run_through(faults_of_nodes(), 5, causal("llama") + Words{"save_best={metric: eval/loss}"}));
  finish();
  expect_bit_identical();
}

// Another number of workers rounds differently, which plain SGD does not amplify.
TEST_F(DrillOnNodes, KeepsItsLossesWhileAThirdNodeComesAndGoes) {
  const auto visit = [this](int signal) {
    const auto inject = [this, signal] {
      std::optional<Job> third;
      expect_restart_after([&] { start_node(third, "third", {lockstep_program()}); });
      await_training();
      expect_restart_after(signal_to_launcher("", third, signal).inject);
    };
    return Fault{fmt::format("a third node, until its {}", signal == SIGKILL ? "SIGKILL" : "SIGTERM"), inject,
                 true, false};
  };
  const std::vector<Fault> kinds{visit(SIGKILL), visit(SIGTERM), faults_of_nodes().at(0),
                                 faults_of_nodes().at(1)};
  ASSERT_NO_FATAL_FAILURE(run_through(kinds, 2, causal("gpt2") + Words{"optimizer={name: sgd, lr: 0.001}"}));
  finish();
  expect_same_run("disk/run", "expected");
}

}  // namespace
}  // namespace lockstep::test
