#include <sys/resource.h>

#include <csignal>
#include <future>

#include "tests/worker/trackers/tracked_run.hpp"
#include "worker/trackers/tracker_thread.hpp"

namespace lockstep::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;
using testing::SizeIs;
using TrackerFiles = TrackedRunTest;

TEST_F(TrackerFiles, AnOfflineRunSaysHowToSendIt) {
  run.folder = scratch / "it's here";
  train(1, 3);
  EXPECT_THAT(logged(),
              HasSubstr("wandb sync '" + scratch.path().string() + "/it'\\''s here/wandb/offline-run-"));
}

TEST_F(TrackerFiles, HistogramsAreWantedEvery100Steps) {
  for (const bool gradients : {false, true}) {
    loggers.wandb.log_gradients = gradients;
    const Trackers trackers(loggers, run);
    EXPECT_TRUE(trackers.takes_histograms());
    EXPECT_EQ(trackers.takes_gradient_histograms(), gradients);
  }
}

TEST_F(TrackerFiles, ADisabledTrackerWantsAndWritesNothing) {
  const ScopedVariable mode("WANDB_MODE", "disabled");
  EXPECT_FALSE(Trackers(loggers, run).takes_histograms());
  EXPECT_TRUE(fs::is_empty(scratch.path()));
}

TEST_F(TrackerFiles, AConstantTensorGetsABinWithAWidthAndAnEndlessRangeNone) {
  Trackers(loggers, run).log_histograms(100, {{"ones", 1, 1, {0, 7, 0}}, {"wild", 0, HUGE_VAL, {1}}});
  const auto fields = offline_rows().at(0).fields;
  EXPECT_THAT(fields, Contains(Pair("ones", R"({"_type":"histogram","values":[7],"bins":[0.5,1.5]})")));
  EXPECT_FALSE(fields.contains("wild"));
}

TEST_F(TrackerFiles, ARestartWithoutACheckpointIsTheSameRun) {
  train(1, 5, Outcome::failed);
  train(1, 8);
  EXPECT_THAT(files(".wandb$"), SizeIs(1));
  EXPECT_EQ(offline_steps(), steps(1, 8));
}

TEST_F(TrackerFiles, StartingOverOrAnewWithOtherSettingsIsANewRun) {
  train(1, 5);
  run.config = "seed: 18\n";
  train(1, 5);
  EXPECT_THAT(files(".wandb$"), SizeIs(2));
  run.starts_over = true;
  train(1, 5);
  EXPECT_THAT(files(".wandb$"), SizeIs(3));
}

TEST_F(TrackerFiles, ADamagedIdStartsANewRun) {
  train(1, 5);
  scratch.write("run/wandb/run.json", "{\"id\": 3");
  train(6, 7);
  EXPECT_THAT(files(".wandb$"), SizeIs(2));
  EXPECT_THAT(logged(), HasSubstr("run.json is damaged"));
}

TEST_F(TrackerFiles, AFileThatIsCutAnywhereAfterTheCheckpointGoesOnWithEachStepOnce) {
  std::string at_checkpoint;
  {
    Trackers trackers(loggers, run);
    log_steps(trackers, 1, 3);
    trackers.log(3, {{"accuracy", 0.5}});
    ASSERT_TRUE(eventually([&] {
      if (fs::exists(run.folder / "wandb/run.json")) at_checkpoint = read_file(files(".wandb$").at(0));
      return at_checkpoint.find("accuracy") != std::string::npos;
    }));
    log_steps(trackers, 4, 5);
  }
  const fs::path file = files(".wandb$").at(0);
  const std::string whole = read_file(file);
  for (std::size_t size = at_checkpoint.size(); size <= whole.size(); size += 13) {
    scratch.write(file, whole.substr(0, size));
    train(4, 6);
    ASSERT_EQ(offline_steps(), steps(1, 6)) << size;
    ASSERT_THAT(offline_rows()[2].fields,
                testing::IsSupersetOf({Pair("accuracy", "0.5"), Pair("loss", "3")}));
  }
}

TEST_F(TrackerFiles, RecordsReadBackWhereverABlockEnds) {
  for (std::size_t size = 32768 - 24; size < 32768; ++size) {
    const std::vector<std::string> records{std::string(size, 'a'), "b", std::string(70'000, 'c')};
    trackers::RecordFile file(scratch / "file", 0);
    for (const std::string& record : records) trackers::add_wandb_record(file, record);
    file.flush();
    trackers::WandbReader reader(file.path());
    for (const std::string& record : records) ASSERT_EQ(reader.next(file.size()), record) << size;
    ASSERT_EQ(reader.offset(), file.size());
  }
}

TEST_F(TrackerFiles, RowsWaitWhileTheDiskIsFull) {
  Trackers trackers(loggers, run);
  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{2000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  log_steps(trackers, 1, 50);
  const bool warned = eventually([&] { return logged().find("File too large") != std::string::npos; });
  log_steps(trackers, 51, 60);
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  trackers.close(Outcome::finished);
  EXPECT_TRUE(warned);
  EXPECT_EQ(offline_steps(), steps(1, 60));
}

TEST_F(TrackerFiles, ATrackerThatCannotStartLeavesTheOtherWorking) {
  loggers.tensorboard = {.enabled = true, .log_dir = scratch.write("a-file", "")};
  train(1, 3);
  EXPECT_THAT(logged(), HasSubstr("warning: TensorBoard has no rows"));
  EXPECT_EQ(offline_steps(), steps(1, 3));
}

TEST_F(TrackerFiles, AStuckTrackerTakesBoundedMemoryAndIsLeftBehind) {
  std::promise<void> release;
  {
    trackers::TrackerThread thread(
        "Stuck",
        [released = release.get_future().share()]() -> std::unique_ptr<trackers::Tracker> {
          released.wait();
          struct Idle : trackers::Tracker {
            void add(const trackers::Entry& /*entry*/) override {}
            void flush() override {}
            void close(Outcome /*outcome*/, trackers::Deadline /*deadline*/) override {}
          };
          return std::make_unique<Idle>();
        },
        10 * sizeof(trackers::Entry));
    for (const std::int64_t step : steps(1, 25)) thread.push({.step = step});
    thread.begin_closing(Outcome::stopped, {});
  }
  release.set_value();
  EXPECT_THAT(logged(), testing::AllOf(HasSubstr("Stuck lacks 15 rows"), HasSubstr("too slow")));
}

TEST_F(TrackerFiles, TensorboardRemovesOnlyTheRunsOwnFiles) {
  loggers = {.wandb = {}, .tensorboard = {.enabled = true, .log_dir = scratch / "boards"}};
  scratch.write("boards/trial/events.out.tfevents.1.host", "PyTorch's");
  train(1, 3);
  run.folder = scratch / "same-name";
  train(1, 3);
  train(1, 3);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "boards/trial"), {}), 3);
}

TEST_F(TrackerFiles, TensorboardKeepsOneEvaluationOfTheStepThatItResumesAfter) {
  loggers = {.wandb = {}, .tensorboard = {.enabled = true, .log_dir = ""}};
  Trackers(loggers, run).log(2, {{"accuracy", 0.5}});
  run.last_step = 2;
  Trackers(loggers, run).log(2, {{"accuracy", 0.5}, {"recall", 1}});
  EXPECT_THAT(read_file(std::ranges::max(files("tfevents"))),
              testing::AllOf(HasSubstr("recall"), Not(HasSubstr("accuracy"))));
}

}  // namespace
}  // namespace lockstep::test
