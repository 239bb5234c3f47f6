#include "tests/end_to_end/language.hpp"

// What a run says before step 1 and at its end: on the console, and in the model card.
namespace lockstep::test {
namespace {

class Summary : public Training {
 protected:
  std::string card(const std::string& run = "run") const {
    return read_file(scratch / run / "final/README.md");
  }
};

TEST_F(Summary, TheConsoleHasThePlanAndOnlyADebugLogTheConfig) {
  EXPECT_THAT(train({"max_duration=1ep"}),
              AllOf(HasSubstr("Training: 1ep in batches of 8, adamw at a rate of 0.001"),
                    HasSubstr("Steps: 6 in all"), HasSubstr("All settings: run/config.yaml"),
                    Not(HasSubstr("weight_decay"))));
  EXPECT_THAT(read_file(scratch / "run/config.yaml"), HasSubstr("weight_decay"));
  EXPECT_THAT(train({"max_duration=1ep", "log_level=debug"}), HasSubstr("weight_decay"));
}

TEST_F(Summary, AResumedRunComparesItsBestModelWithTheStartAndHasTheSameCard) {
  // By this measure, learning makes the model worse.
  const Words best{"eval_on_start=true",
                   "eval_loader.path=train.tsv",
                   "max_duration=3ep",
                   "save_interval=1ep",
                   "save_best={metric: eval/loss, mode: max}",
                   "test_loader.path=dev.tsv"};
  train(best + Words{"save_folder=whole"});
  const std::string output = train(best + Words{"--resume", "whole/checkpoints/step-00000012"});
  const std::vector<Row> rows = metrics_rows(scratch / "run", "eval/loss");
  const double start = rows.at(0).at("eval/loss");
  const Row chosen =
      std::ranges::max(std::span(rows).subspan(1), {}, [](const Row& row) { return row.at("eval/loss"); });
  const double kept = chosen.at("eval/loss");
  ASSERT_LT(chosen.at("step"), 18);
  EXPECT_THAT(output,
              AllOf(HasSubstr(fmt::format("eval/loss {:.4f} before step 1, {:.4f} now (worse)", start, kept)),
                    HasSubstr("The model is worse than before training")));
  const double tested = metrics_rows(scratch / "run", "test/loss").at(0).at("test/loss");
  EXPECT_THAT(card(),
              AllOf(HasSubstr(fmt::format("weights of step {},", chosen.at("step"))),
                    HasSubstr(fmt::format("| loss | {:.4f} | {:.4f} | {:.4f} |", start, kept, tested))));
  EXPECT_EQ(card(), card("whole"));
}

TEST_F(Summary, TheCardHasNoPathAndRemembersTheModelThatTheRunStartedFrom) {
  train({"max_duration=1ba", "save_folder=first"});
  const Words absolute{"train_loader.path=" + (scratch / "train.tsv").string(),
                       "tokenizer_name=" + (scratch / "bert").string()};
  train(absolute + Words{"max_duration=1ba", "load_path=" + (scratch / "first/final/").string()});
  train(absolute + Words{"max_duration=2ba"});
  EXPECT_THAT(card(), AllOf(HasSubstr("from the local model first/final,"), HasSubstr("took 2 steps"),
                            HasSubstr("| Training | 41 | train.tsv |"),
                            Not(HasSubstr(scratch.path().filename().string()))));
  EXPECT_FALSE(fs::exists(scratch / "run/set-aside-0"));
}

TEST_F(Summary, TheCardSaysHowATextIsJoinedAndCut) {
  train({"max_duration=1ba", "max_seq_len=16", "train_loader.text_columns=[]",
         "train_loader.text_template='{first} and {second}'"});
  EXPECT_THAT(card(), AllOf(HasSubstr("truncation=True, max_length=16"),
                            ::testing::ContainsRegex("trained on: .*first.* and .*second")));
}

TEST_F(Summary, ALaterTestGoesIntoTheCardUnlessTheUserHasEditedIt) {
  train({"max_duration=1ba"});
  // As a kill in the middle of writing the card leaves it.
  scratch.write("run/final/.README.md.partial", "half");
  train({"max_duration=1ba", "test_loader.path=train.tsv"});
  EXPECT_THAT(card(), AllOf(HasSubstr("| Evaluation | Test |"), HasSubstr("| Test | 41 | train.tsv |")));
  EXPECT_FALSE(fs::exists(scratch / "run/final/.README.md.partial"));

  const std::string edited = "---\nlicense: mit" + card().substr(3);
  scratch.write("run/final/README.md", edited);
  EXPECT_THAT(train({"max_duration=1ba", "test_loader.path=dev.tsv"}),
              AllOf(HasSubstr("README.md was edited"), Not(HasSubstr("is not as it was written"))));
  EXPECT_EQ(card(), edited);
}

class Exports : public Language {};

TEST_F(Exports, TheCardNamesTheRowsThatReweightingTrainsOnAsItsTarget) {
  train(reweighted() + Words{"max_duration=1ba", "val_loader.max_rows=3"});
  EXPECT_THAT(read_file(scratch / "run/final/README.md"),
              ::testing::ContainsRegex("Training, and choosing the sources' weights . 3 . dev.jsonl"));
}

TEST_F(Exports, ASentencePieceModelGoesIntoFinalAlsoAfterAResume) {
  const std::string bytes("\x0A\x00\xFF", 3);
  fs::copy(source_path("tests/fixtures/tokenizers/phi3"), scratch / "pieces");
  scratch.write("pieces/tokenizer.model", bytes);
  const Words arguments = task("causal_lm", "llama", "text.txt", "dev.txt") +
                          Words{"tokenizer_name=pieces", "max_duration=2ba", "save_interval=1ba"};
  train(arguments);
  train(arguments + Words{"--resume", "run/checkpoints/step-00000001"});
  EXPECT_EQ(read_file(scratch / "run/final/tokenizer.model"), bytes);
}

}  // namespace
}  // namespace lockstep::test
