#include <sys/stat.h>

#include <csignal>

#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

class UsersFiles : public Training {
 protected:
  Outcome run(const Words& words) const { return Job(scratch.path(), words).wait(); }
  Outcome predict(const std::string& output, const Words& more = {}) const {
    return run(Words{"predict", "run", "dev.tsv", "-o", output} + more);
  }
  bool is_open_to_others(const fs::path& path) const {
    return (fs::status(scratch / path).permissions() & (fs::perms::group_all | fs::perms::others_all)) !=
           fs::perms::none;
  }
  /// Makes the scratch folder and its data public, as a shared one is.
  void publish() const {
    ::umask(S_IWGRP | S_IWOTH);
    fs::permissions(scratch.path(), fs::perms::others_exec | fs::perms::group_exec, fs::perm_options::add);
    for (const fs::path& path : fs::recursive_directory_iterator(scratch.path()))
      fs::permissions(path, static_cast<fs::perms>(0755));
  }

  const Words brief{"max_duration=1ep"};
};

TEST_F(UsersFiles, NothingThatIsMadeFromPrivateDataIsOpenToOthers) {
  publish();
  train(brief + Words{"token_cache=public", "save_folder=open"});
  ASSERT_TRUE(is_open_to_others("open/final/model.safetensors"));
  fs::permissions(scratch / "train.tsv", static_cast<fs::perms>(0600));
  train(brief + Words{"token_cache=public"});
  for (const char* path :
       {"run/final", "run/checkpoints", "run/logs", "run/metrics.jsonl", "run/report.html"})
    EXPECT_FALSE(is_open_to_others(path)) << path;
  train(brief + Words{"token_cache=tokens", "eval_loader.path=", "--dry-run", "save_folder=other"});
  for (const fs::path& entry : fs::directory_iterator(scratch / "tokens"))
    EXPECT_FALSE(is_open_to_others(entry)) << entry;

  ASSERT_EQ(run({"predict", "open", "train.tsv", "-o", "private.csv"}).status, 0);
  EXPECT_FALSE(is_open_to_others("private.csv"));
  ASSERT_EQ(run({"predict", "open", "dev.tsv", "-o", "private.csv"}).status, 0);
  EXPECT_FALSE(is_open_to_others("private.csv"));
}

TEST_F(UsersFiles, ACopiedOrMovedRunGoesOnWhereItIs) {
  train(brief);
  fs::copy(scratch / "run", scratch / "copy", fs::copy_options::recursive);
  const FileSet before = contents(scratch / "run");
  EXPECT_THAT(run({"train", "copy/config.yaml", "max_duration=7ba"}).output,
              HasSubstr("Resuming after step 6"));
  EXPECT_TRUE(contents(scratch / "run") == before);
  fs::rename(scratch / "copy", scratch / "moved");
  EXPECT_THAT(run({"train", "moved", "max_duration=8ba"}).output, HasSubstr("Resuming after step 7"));

  fs::rename(scratch / "moved", scratch / "edited");
  scratch.write("edited/config.yaml", read_file(scratch / "edited/config.yaml") + "# mine\n");
  EXPECT_THAT(run({"train", "edited"}).errors(),
              ElementsAre(HasSubstr("say which is meant with save_folder=")));
}

TEST_F(UsersFiles, PredictReplacesOnlyItsOwnOutputUnasked) {
  train(brief);
  scratch.write("marked.csv", "text,prediction_correct\nold,yes\n");
  scratch.write("vectors.jsonl", R"({"text": "old", "embedding": [1, 2]})");
  scratch.write("checked.csv", "text,prediction,probability_a,verdict\nold,a,1,right\n");
  for (const char* output :
       {"train.tsv", "run/metrics.jsonl", "checked.csv", "marked.csv", "vectors.jsonl"}) {
    const std::string before = read_file(scratch / output);
    EXPECT_THAT(predict(output).errors(), ElementsAre(HasSubstr("is not an earlier output of predict")));
    EXPECT_EQ(read_file(scratch / output), before);
  }
  for (const char* output : {"out.tsv", "out.tsv", "out.jsonl", "out.jsonl"})
    EXPECT_EQ(predict(output).status, 0) << output;
  EXPECT_EQ(predict("train.tsv", {"--overwrite"}).status, 0);
  EXPECT_EQ(read_file(scratch / "train.tsv"), read_file(scratch / "out.tsv"));
}

TEST_F(UsersFiles, AKilledPredictLeavesNothing) {
  train(brief);
  std::string rows = "first,second\n";
  for (int row = 0; row < 200'000; ++row) rows += "the old river,herons wait\n";
  scratch.write("many.csv", rows);
  Job job(scratch.path(), {"predict", "run", "many.csv", "-o", "out/rows.csv"});
  ASSERT_TRUE(job.prints("Text from"));
  job.send(SIGKILL);
  job.wait();
  EXPECT_TRUE(fs::is_empty(scratch / "out"));
}

TEST_F(UsersFiles, AnOutputThatIsALinkOrAPipeIsWrittenThrough) {
  train(brief);
  for (const auto& [command, name] :
       {std::pair{Words{"predict", "run", "dev.tsv"}, "rows.csv"}, {Words{"report", "run"}, "page.html"}}) {
    const std::string file = name;
    fs::create_symlink("real-" + file, scratch / file);
    ASSERT_EQ(run(command + Words{"-o", file}).status, 0);
    EXPECT_TRUE(fs::is_symlink(scratch / file));

    ASSERT_EQ(::mkfifo((scratch / ("pipe-" + file)).c_str(), 0600), 0);
    Job reader(scratch.path(), {"pipe-" + file, "piped-" + file}, {"sh", "-c", R"(cat "$0" > "$1")"});
    ASSERT_EQ(run(command + Words{"-o", "pipe-" + file}).status, 0);
    reader.wait();
    EXPECT_TRUE(read_file(scratch / ("piped-" + file)) == read_file(scratch / ("real-" + file))) << file;
  }
}

TEST_F(UsersFiles, TheSummaryAndTheReportHaveTheScoresOfTheBestModel) {
  const std::string output =
      train({"max_duration=3ep", "optimizer.lr=0.01", "save_best={metric: eval/loss, mode: max}"});
  const std::vector<Row> rows = metrics_rows(scratch / "run", "eval/loss");
  const Row best = std::ranges::max(rows, {}, [](const Row& row) { return row.at("eval/loss"); });
  ASSERT_NE(best.at("step"), rows.back().at("step"));
  EXPECT_THAT(output, HasSubstr(fmt::format("eval of final/ (step {})  loss {:.4f}", best.at("step"),
                                            best.at("eval/loss"))));
  const std::string page = read_file(scratch / "run/report.html");
  EXPECT_THAT(page.substr(page.find("Evaluation of final/"), 2000),
              HasSubstr(fmt::format(">{:.4g}<", best.at("eval/loss"))));
}

TEST_F(UsersFiles, EvalTakesARunFolderAndOtherRowsInPlaceOfAHoldout) {
  const Words init{"init",
                   "train.tsv",
                   "-o",
                   "c.yaml",
                   "model.pretrained_model_name=bert",
                   "max_seq_len=40",
                   "max_duration=1ep",
                   "train_loader.text_columns=[first]",
                   "train_loader.label_column=kind"};
  ASSERT_EQ(run(init).status, 0);
  ASSERT_EQ(run({"train", "c.yaml"}).status, 0);
  EXPECT_THAT(run({"eval", "runs/c"}).output, HasSubstr("\"eval/samples\": 4"));
  EXPECT_THAT(run({"eval", "c.yaml", "eval_loader.path=train.tsv"}).output,
              HasSubstr("\"eval/samples\": 41"));
  EXPECT_THAT(run({"eval", "c.yaml", "seed=1"}).errors(),
              ElementsAre(HasSubstr("may have been trained on the held-out")));
}

TEST_F(UsersFiles, ARerunAfterAKillNearTheEndLeavesTheFolderOfAnUnbrokenRun) {
  train(brief + Words{"save_interval=2ba", "save_num_checkpoints_to_keep=-1"});
  const Words arguments = brief + Words{"save_interval=2ba", "save_num_checkpoints_to_keep=1"};
  fs::remove_all(scratch / "run/final");
  train(arguments);
  EXPECT_THAT(checkpoints(), ElementsAre(6));
  fs::remove(scratch / "run/report.html");
  EXPECT_THAT(train(arguments), HasSubstr("This run is finished"));
  EXPECT_TRUE(fs::exists(scratch / "run/report.html"));
}

}  // namespace
}  // namespace lockstep::test
