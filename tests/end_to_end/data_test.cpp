#include <spdlog/fmt/fmt.h>
#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

class Data : public Training {
 protected:
  static std::ptrdiff_t lines_with(const std::string& text, const std::string& part) {
    return std::ranges::count_if(
        split(text, '\n'), [&](const std::string& line) { return line.find(part) != std::string::npos; });
  }

  std::string logs_of_all_ranks() const {
    std::string logs;
    for (const fs::directory_entry& file : fs::recursive_directory_iterator(scratch / "run/logs"))
      logs += file.is_regular_file() ? read_file(file.path()) : "";
    return logs;
  }
};

TEST_F(Data, TwoRanksTokeniseOnceAndOnlyTheFirstReportsIt) {
  const std::string output = train(Words{"max_duration=1ba", "token_cache=tokens"} + workers(2));
  EXPECT_EQ(lines_with(output, "train_loader: 41 rows in train.tsv"), 1) << output;
  EXPECT_LT(output.find("lengths: min"), output.find("step 1/1"));
  EXPECT_EQ(lines_with(logs_of_all_ranks(), "train_loader: tokenised into"), 1);
  EXPECT_EQ(lines_with(logs_of_all_ranks(), "train_loader: tokens from"), 1);

  const FileSet cached = contents(scratch / "tokens");
  EXPECT_THAT(train({"max_duration=2ba", "token_cache=tokens"}),
              AllOf(HasSubstr("Resuming"), Not(HasSubstr("tokenised"))));
  EXPECT_TRUE(contents(scratch / "tokens") == cached);
}

TEST_F(Data, ASampledMixWithAHoldoutResumesBitForBitAndOnlyWithTheSameRows) {
  const Words mix{"train_loader.path=[train.tsv, dev.tsv]",
                  "train_loader.weights={train.tsv: 1, dev.tsv: 2}",
                  "train_loader.max_rows=44",
                  "eval_loader.path=",
                  "eval_loader.fraction=0.25",
                  "scheduler.name=constant_with_warmup"};
  train(mix + Words{"max_duration=12ba", "save_folder=unbroken"});
  train(mix + Words{"max_duration=7ba"});
  for (const char* other : {"train_loader.max_rows=43", "eval_loader.fraction=0.3",
                            "train_loader.weights={train.tsv: 1, dev.tsv: 1}"})
    EXPECT_EQ(attempt(mix + Words{"max_duration=12ba", other}).status, 2) << other;
  EXPECT_THAT(train(mix + Words{"max_duration=12ba"}), HasSubstr("Resuming after step 7"));
  EXPECT_TRUE(weights() == weights("unbroken"));
  const Row last = metrics_rows(scratch / "run", "eval/loss").back();
  EXPECT_EQ(last, metrics_rows(scratch / "unbroken", "eval/loss").back());
  EXPECT_EQ(last.at("eval/samples"), 11);
}

TEST_F(Data, NamedSetsHaveMetricsOfTheirOwnForSaveBest) {
  const Words sets{"eval_loader=[{name: seen, path: train.tsv}, {name: dev, path: dev.tsv}]",
                   "max_duration=6ba", "eval_interval=2ba"};
  expect_refusal(sets + Words{"save_best.metric=eval/loss"}, "but this task reports eval/seen/loss");
  const std::string output = train(sets + Words{"save_best.metric=eval/dev/loss"} + workers(2));
  train({"max_duration=6ba", "eval_interval=2ba", "save_folder=single"});

  const std::vector<Row> named = metrics_rows(scratch / "run", "eval/dev/loss");
  const std::vector<Row> single = metrics_rows(scratch / "single", "eval/loss");
  ASSERT_EQ(named.size(), 3U);
  for (std::size_t row = 0; row < named.size(); ++row) {
    expect_same(named[row], {{"eval/dev/loss", single.at(row).at("eval/loss")},
                             {"eval/dev/accuracy", single[row].at("eval/accuracy")},
                             {"eval/seen/samples", 41}});
  }
  const Row best = std::ranges::min(named, {}, [](const Row& row) { return row.at("eval/dev/loss"); });
  EXPECT_THAT(output, HasSubstr(fmt::format("The best eval/dev/loss is {:.4f}, after step {}",
                                            best.at("eval/dev/loss"), best.at("step"))));
  EXPECT_THAT(output, HasSubstr("eval 6/6  dev:  loss "));
}

TEST_F(Data, ListsOfLabelsAreLearntSavedAsMultiLabelAndResumed) {
  scratch.write("tags.jsonl", R"({"first": "river", "second": "old", "kind": ["wet"]}
{"first": "stones", "second": "red", "kind": ["hard", "red"]}
{"first": "herons", "second": "wait", "kind": []}
{"first": "river", "second": "red", "kind": ["red", "wet"]}
)");
  const Words tags{"train_loader.path=tags.jsonl",
                   "eval_loader.path=tags.jsonl",
                   "model.use_pretrained=false",
                   "scheduler.name=constant_with_warmup",
                   "optimizer.lr=1e-2",
                   "eval_interval=100ba",
                   "model.model_config.hidden_dropout_prob=0",
                   "model.model_config.attention_probs_dropout_prob=0"};
  train(tags + Words{"max_duration=2ba"} + workers(2));
  train(tags + Words{"max_duration=100ba"});
  ASSERT_EQ(steps().size(), 100U);
  expect_same(metrics_rows(scratch / "run", "eval/loss").back(),
              {{"eval/accuracy", 1}, {"eval/f1_micro", 1}, {"eval/f1_macro", 1}});
  const auto saved = nlohmann::json::parse(read_file(scratch / "run/final/config.json"));
  EXPECT_EQ(saved["problem_type"], "multi_label_classification");
  EXPECT_EQ(saved["id2label"].dump(), R"({"0":"hard","1":"red","2":"wet"})");
}

TEST_F(Data, ADryRunShowsThreeExamplesAsComments) {
  const std::string output = train({"--dry-run", "train_loader.shuffle=false", "global_train_batch_size=2"});
  EXPECT_THAT(output, HasSubstr("#   train.tsv:2: 'bird' (class "));
  EXPECT_THAT(output, HasSubstr("#     >>[CLS]<< and pa ##s ##t "));
  EXPECT_EQ(lines_with(output, ">>[CLS]<<"), 3);
}

TEST_F(Data, SyntheticRowsNeedNoFile) {
  train({"train_loader={path: synthetic, max_rows: 12}", "eval_loader=", "max_duration=1ep"});
  ASSERT_EQ(steps().size(), 2U);
  EXPECT_EQ(steps().back().at("train/tokens"), 4 * 40);
}

}  // namespace
}  // namespace lockstep::test
