#include <algorithm>
#include <csignal>

#include "tests/end_to_end/training.hpp"
#include "tests/support/test_hosts.hpp"

namespace lockstep::test {
namespace {

using Checkpoints = Training;

TEST_F(Checkpoints, AreWrittenWhileTrainingGoesOnAndHoldTheirOwnStep) {
  const Words arguments{"save_interval=20ba", "max_duration=40ba"};
  train(arguments + Words{"save_folder=expected"});
  Job job(scratch.path(), command(arguments), with_slow_io(40) + Words{lockstep_program()});
  ASSERT_TRUE(reaches(25));
  EXPECT_THAT(checkpoints(), ElementsAre());
  ASSERT_TRUE(job.prints("Saved"));
  const std::string folder = "checkpoints/step-00000020";
  EXPECT_TRUE(contents(scratch / "run" / folder) == contents(scratch / "expected" / folder));
}

TEST_F(Checkpoints, EachSignalToTheLauncherSavesOnce) {
  Job job(scratch.path(), command(workers(3) + Words{"max_duration=100000ep", "save_interval=never",
                                                     "save_num_checkpoints_to_keep=-1"}));
  ASSERT_TRUE(reaches(1));
  for (std::size_t signals = 1; signals <= 100; ++signals) {
    job.send(SIGUSR1);
    ASSERT_TRUE(eventually([&] { return checkpoints().size() >= signals; }));
    ASSERT_TRUE(reaches(checkpoints().back() + 3));
    ASSERT_EQ(checkpoints().size(), signals);
  }
}

TEST_F(Checkpoints, RetentionKeepsTheNewestAndAnEarlyBestWhichBecomesFinal) {
  // Fitting random labels makes the evaluation worse.
  const Words arguments{
      "optimizer.lr=0.02", "scheduler.name=constant_with_warmup", "eval_interval=1ba",
      "save_interval=1ba", "save_num_checkpoints_to_keep=1",      "save_best={metric: eval/loss}"};
  train(arguments + Words{"max_duration=9ba"});
  for (const std::int64_t step : checkpoints())
    fs::last_write_time(RunFolder(scratch / "run").checkpoint(step), {});
  train(arguments + Words{"max_duration=10ba"});
  const Row best = std::ranges::min(metrics_rows(scratch / "run", "eval/loss"), {},
                                    [](const Row& it) { return it.at("eval/loss"); });
  const auto step = static_cast<std::int64_t>(best.at("step"));
  ASSERT_LT(step, 9);
  EXPECT_THAT(checkpoints(), ElementsAre(step, 10));
  EXPECT_TRUE(weights() == read_file(RunFolder(scratch / "run").checkpoint(step) / "model.safetensors"));
  EXPECT_THAT(train(arguments + Words{"max_duration=10ba"}), HasSubstr("This run is finished"));

  fs::remove_all(RunFolder(scratch / "run").checkpoint(step));
  EXPECT_THAT(train(arguments + Words{"max_duration=11ba"}),
              AllOf(HasSubstr("save_best starts anew"), HasSubstr("after step 11\n")));
}

TEST_F(Checkpoints, TheBestIsSavedBetweenIntervals) {
  train(
      {"save_interval=never", "save_num_checkpoints_to_keep=1", "save_best={metric: eval/loss, mode: max}"});
  const Row best = std::ranges::max(metrics_rows(scratch / "run", "eval/loss"), {},
                                    [](const Row& it) { return it.at("eval/loss"); });
  EXPECT_THAT(checkpoints(), ElementsAre(best.at("step")));
}

TEST_F(Checkpoints, AFullDiskIsNamedAndCostsNoOlderOne) {
  if (!mount_small_disk(scratch / "disk", 4 << 20)) GTEST_SKIP() << "mounting a small disk needs root";
  const Words arguments{"save_folder=disk/run", "max_duration=100000ep", "save_interval=never",
                        "save_num_checkpoints_to_keep=1"};
  Job job(scratch.path(), command(arguments + Words{"global_train_batch_size=41"}));
  ASSERT_TRUE(reaches(1, "disk/run"));
  job.send(SIGUSR1);
  ASSERT_TRUE(job.prints("Saved"));
  const FileSet saved = contents(scratch / "disk/run/checkpoints");
  // Room for some more metrics, and not for a checkpoint.
  scratch.write("disk/ballast", std::string(fs::space(scratch / "disk").available - 100'000, 'x'));
  job.send(SIGUSR1);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(
      outcome.errors(),
      ElementsAre(::testing::ContainsRegex("cannot write disk/run/checkpoints/.*: No space left on device")));
  EXPECT_TRUE(contents(scratch / "disk/run/checkpoints") == saved);

  expect_refusal({"save_folder=disk/other"}, "free, but one save takes");
  EXPECT_EQ(last_step("disk/other"), 0U);
  unmount(scratch / "disk");
}

}  // namespace
}  // namespace lockstep::test
