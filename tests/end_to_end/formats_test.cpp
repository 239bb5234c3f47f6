#include "tests/end_to_end/training.hpp"

// What a release stored must open in every later one. tests/fixtures/formats/record made these folders.
namespace lockstep::test {
namespace {

class StoredRuns : public ::testing::Test {
 protected:
  explicit StoredRuns(const char* format) {
    fs::copy(source_path("tests/fixtures/formats") / format, scratch.path(), fs::copy_options::recursive);
  }

  std::string run(const Words& arguments) const {
    const Outcome outcome = Job(scratch.path(), arguments).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output;
  }

  /// Every row of the metrics in `folder`, against those that the release went on to give.
  void expect_recorded_rows(const std::string& name, const std::string& folder,
                            double tolerance = 1e-4) const {
    scratch.write("recorded/metrics.jsonl", read_file(scratch / ("expected/" + name + ".jsonl")));
    expect_same_rows(scratch / folder, scratch / "recorded", tolerance);
  }

  void expect_to_resume(const std::string& name, const Words& flags = {}, double tolerance = 1e-4) const {
    const RunFolder folder(scratch / "runs" / name);
    const std::string stopped_at = std::to_string(folder.checkpoint_steps().back());
    EXPECT_THAT(run(Words{"train", folder.config()} + flags), HasSubstr("Resuming after step " + stopped_at));
    expect_recorded_rows(name, "runs/" + name, tolerance);
  }

  Scratch scratch;
};

class FormatOne : public StoredRuns {
 protected:
  FormatOne() : StoredRuns("1") {}
};

class FormatOneTask : public FormatOne, public ::testing::WithParamInterface<std::string> {};

TEST_P(FormatOneTask, ResumesToTheLossesThatTheReleaseGave) { expect_to_resume(GetParam()); }

INSTANTIATE_TEST_SUITE_P(Each, FormatOneTask,
                         ::testing::Values("classification", "mlm", "contrastive_views", "contrastive_pairs",
                                           "causal_lm", "lora", "lisa", "reweight"),
                         [](const auto& it) { return it.param; });

// fp16 has 11 bits, and CPUs differ in the order of their sums.
TEST_F(FormatOne, AnFp16RunKeepsItsLossScale) { expect_to_resume("fp16", {}, 2e-3); }

// The release dropped the column `system`, so it made the same rows of this file as of the one that it had.
TEST_F(FormatOne, ARunWhoseRowsWereMisreadContinuesOnTheCorrectedOnesOnRequest) {
  const RunFolder folder(scratch / "runs/causal_lm");
  const std::string rows = read_file(scratch / "data/instructions.jsonl");
  scratch.write("data/instructions.jsonl", R"({"system": "old", )" + rows.substr(1));
  const std::string checkpoint = folder.checkpoint(folder.checkpoint_steps().back());
  const Outcome refused = Job(scratch.path(), {"train", folder.config()}).wait();
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.output, HasSubstr("continue on the corrected ones with --resume"));
  EXPECT_THAT(run({"train", folder.config(), "--resume", checkpoint}), HasSubstr("as they are read now"));

  scratch.write("data/instructions.jsonl", rows);
  EXPECT_EQ(Job(scratch.path(),
                {"train", folder.config(), "--resume", folder.checkpoint(folder.checkpoint_steps().back())})
                .wait()
                .status,
            2);
}

TEST_F(FormatOne, AnEmbeddingModelKeepsItsPoolingInANewRunThatReadsLabels) {
  const std::string checkpoint = "runs/contrastive_pairs/checkpoints/step-00000010";
  const std::string output = run({"train", "runs/contrastive_pairs/config.yaml", "save_folder=new",
                                  "max_duration=1ba", "load_path=" + checkpoint, "load_weights_only=true"});
  EXPECT_THAT(output, AllOf(HasSubstr("separator pooling"), HasSubstr("CoSENT")));
}

TEST_F(FormatOne, AUsersOwnModelResumes) {
  expect_to_resume("own_worker", {"--worker", build_path("tests/bin/spirals")});
}

TEST_F(FormatOne, TheBestModelFromBeforeTheStopBecomesTheFinalOne) {
  const std::string best = read_file(scratch / "runs/save_best/checkpoints/step-00000003/model.safetensors");
  expect_to_resume("save_best");
  EXPECT_TRUE(read_file(scratch / "runs/save_best/final/model.safetensors") == best);
}

TEST_F(FormatOne, ASweepGoesOnInTheMiddleOfItsTrial) {
  run({"sweep", "seeds.yaml", "--config", "base.yaml", "--output", "runs/sweep"});
  const std::string trial = "runs/sweep/trials/seeds/0001";
  EXPECT_THAT(read_file(scratch / trial / "logs/launcher.log"), HasSubstr("Resuming after step 8"));
  expect_recorded_rows("sweep", trial);
}

TEST_F(FormatOne, ASweepsLaterTrialsKeepThePrecisionOfItsFirst) {
  for (const std::string repeats : {"1", "2"})
    run({"sweep", "seeds.yaml", "--config", "base.yaml", "--output", "runs/sweep", "--repeat", repeats});
  int trials = 0;
  for (const fs::path& folder : fs::directory_iterator(scratch / "runs/sweep/trials/seeds")) {
    EXPECT_THAT(read_file(folder / "trial.yaml"), HasSubstr("precision: fp32")) << folder;
    ++trials;
  }
  EXPECT_EQ(trials, 2);
  EXPECT_THAT(read_file(scratch / "runs/sweep/best.yaml"), HasSubstr("precision: fp32"));
}

TEST_F(FormatOne, AFinishedRunStaysFinishedAndPredictsTheSame) {
  EXPECT_THAT(run({"train", "runs/finished/config.yaml"}), HasSubstr("This run is finished"));
  run({"predict", "runs/finished", "data/dev.jsonl", "--output", "predictions.jsonl", "max_new_tokens=6"});
  EXPECT_EQ(read_file(scratch / "predictions.jsonl"), read_file(scratch / "expected/predictions.jsonl"));
}

class FormatTwoTask : public StoredRuns, public ::testing::WithParamInterface<std::string> {
 protected:
  FormatTwoTask() : StoredRuns("2") {}
};

// A moment that another CPU rounds to the next code changes by a few percent.
TEST_P(FormatTwoTask, ResumesToTheLossesThatTheReleaseGave) {
  expect_to_resume(GetParam(), {}, GetParam() == "adamw_8bit" ? 2e-3 : 1e-4);
}

INSTANTIATE_TEST_SUITE_P(Each, FormatTwoTask,
                         ::testing::Values("classification", "contrastive_pairs", "token_classification",
                                           "dpo", "sharded", "adamw_8bit", "qlora"),
                         [](const auto& it) { return it.param; });

}  // namespace
}  // namespace lockstep::test
