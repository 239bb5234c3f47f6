#include <csignal>

#include "tests/end_to_end/language.hpp"

// tasks_test.cpp has the layouts and the resume, and `make parity` the comparison with TRL.
namespace lockstep::test {
namespace {

using Dpo = Language;

TEST_F(Dpo, TheReferenceIsScoredOnceAndIsTheModelThatARunStartsFrom) {
  const Words arguments = preferred("gpt2") + Words{"model.lora.rank=2", "optimizer.lr=0.01"};
  EXPECT_THAT(train(arguments), HasSubstr("Scoring 30 pairs with the reference model"));
  EXPECT_NEAR(steps().front().at("train/loss"), std::log(2), 1e-5);
  EXPECT_EQ(steps().front().at("train/rewards/accuracies"), 0);
  EXPECT_LT(last("eval/loss"), 0.6);
  EXPECT_THAT(train(arguments + Words{"max_duration=13ba"}), Not(HasSubstr("Scoring")));
  for (const std::string model : {"run/final", "run/checkpoints/step-00000013"})
    EXPECT_NEAR(evaluated(arguments + Words{"load_path=" + model}), last("eval/loss"), 1e-5);
  EXPECT_THAT(Job(scratch.path(), {"inspect", "run", "--step=1"}).wait().output,
              HasSubstr("its loss is 0.6931"));
  expect_refusal(arguments + Words{"max_duration=14ba", "eval_loader.max_rows=3"},
                 "eval_loader.path has rows that this run's reference model did not score");

  train(preferred("") + Words{"load_path=run/final", "save_folder=again", "max_duration=1ba"});
  EXPECT_NEAR(steps("again").front().at("train/loss"), std::log(2), 1e-5);
}

TEST_F(Dpo, AStopWhileTheReferenceIsScoredEndsTheJobUnfinished) {
  std::string rows;
  for (int copy = 0; copy < 3000; ++copy) rows += read_file(scratch / "answers.jsonl");
  scratch.write("many.jsonl", rows);
  Job job(scratch.path(), command(task("dpo", "llama", "many.jsonl", "answers.jsonl") + workers(2)));
  ASSERT_TRUE(job.prints("Scoring 90000 pairs"));
  job.send(SIGTERM);
  const Outcome outcome = job.wait();
  EXPECT_EQ(outcome.status, 75) << outcome.output;
  EXPECT_THAT(checkpoints(), ElementsAre());
  EXPECT_THAT(job.leftovers(), ElementsAre());
}

TEST_F(Dpo, APairWhosePromptFillsTheLengthDoesNotCount) {
  std::string prompt;
  for (int word = 0; word < 50; ++word) prompt += " river";
  scratch.write("more.jsonl", read_file(scratch / "answers.jsonl") + R"({"prompt": ")" + prompt +
                                  R"(", "chosen": " a", "rejected": " b"})");
  const Words whole{"max_duration=2ep", "global_train_batch_size=31"};
  train(preferred("llama") + whole + Words{"save_folder=expected"});
  EXPECT_THAT(train(task("dpo", "llama", "more.jsonl", "more.jsonl") + whole), HasSubstr("more.jsonl:31"));
  for (const char* metric : {"train/loss", "eval/loss", "eval/rewards/margins", "eval/logps/chosen"})
    EXPECT_NEAR(last(metric), last(metric, "expected"), 1e-4) << metric;
}

TEST_F(Dpo, PairsWithOneAnswerAreNamedAndRefusedIfTheyAreMost) {
  const std::string same = R"({"prompt": "river", "chosen": " a", "rejected": " a"})";
  scratch.write("more.jsonl", read_file(scratch / "answers.jsonl") + same);
  EXPECT_THAT(train(task("dpo", "gpt2", "more.jsonl", "answers.jsonl") + Words{"--dry-run"}),
              AllOf(HasSubstr("the same in 1 of 31 pairs"), HasSubstr("more.jsonl:31"),
                    HasSubstr("read: text from 'chosen' and 'rejected' and 'prompt'")));
  std::string start;
  for (int word = 0; word < 50; ++word) start += " river";
  scratch.write("cut.jsonl",
                fmt::format(R"({{"prompt": "a", "chosen": "{0} b", "rejected": "{0} c"}})", start));
  expect_refusal(task("dpo", "gpt2", "cut.jsonl", "answers.jsonl"),
                 "the same up to max_seq_len in 1 of 1 pair");
}

TEST_F(Dpo, PredictLaysAPromptOutAsTrainingDid) {
  scratch.write("asked.jsonl", R"({"Context": "the old river", "chosen": " a", "rejected": " b"})");
  scratch.write("turns.jsonl", R"({"prompt": [{"role": "user", "content": "the old river"}], )"
                               R"("chosen": "a", "rejected": "b"})");
  const Words brief{"max_duration=1ba", "global_train_batch_size=1", "max_seq_len=50",
                    "causal_lm.chat_template=plain"};
  const auto predicted = [&](const std::string& run, const std::string& row, const Words& keys) {
    scratch.write("new.jsonl", row);
    const Words command{"predict", run, "new.jsonl", "-o", "out.jsonl", "max_new_tokens=12", "temperature=1"};
    const std::string log = Job(scratch.path(), command + keys).wait().output;
    EXPECT_THAT(log, HasSubstr("Wrote 1 row"));
    const std::string line = read_file(scratch / "out.jsonl");
    return line.substr(line.find("prediction"));
  };
  train(task("dpo", "gpt2", "asked.jsonl", "asked.jsonl") + brief + Words{"save_folder=chat"});
  EXPECT_EQ(predicted("chat", R"({"context": "the old"})", {}),
            predicted("chat", R"({"prompt": "the old"})", {"format=prompt"}));
  train(preferred("gpt2") + Words{"max_duration=1ba", "save_folder=raw"});
  EXPECT_EQ(predicted("raw", R"({"prompt": "the old"})", {}), predicted("raw", R"({"text": "the old"})", {}));
  train(task("dpo", "gpt2", "turns.jsonl", "turns.jsonl") + brief + Words{"save_folder=turns"});
  EXPECT_THAT(read_file(scratch / "turns/final/tokenizer_config.json"), HasSubstr("chat_template"));
}

TEST_F(Dpo, InitRecognisesItsRowsAndBadOnesAreNamed) {
  for (const auto& [name, row] : std::map<std::string, std::string>{
           {"orca.csv", "System;Question;Chosen;Rejected\n;a?;b;c\nbe brief;d?;e;f\n"},
           {"alpaca.jsonl", R"({"instruction": "a", "input": "b", "chosen": "c", "rejected": "d"})"},
           {"chats.jsonl",
            R"({"conversations": [{"from": "human", "value": "a"}], )"
            R"("chosen": {"from": "gpt", "value": "b"}, "rejected": {"from": "gpt", "value": "c"}})"}}) {
    scratch.write(name, row);
    EXPECT_THAT(Job(scratch.path(), {"init", name}).wait().output, HasSubstr("for the task dpo")) << name;
    EXPECT_THAT(train(task("dpo", "gpt2", name, name) +
                      Words{"--dry-run", "max_seq_len=50", "causal_lm.chat_template=plain"}),
                HasSubstr(" || "));
  }
  expect_refusal(task("dpo", "gpt2", "dev.jsonl", "dev.jsonl"), "needs the columns 'chosen' and 'rejected'");
  scratch.write("bad.jsonl", R"({"prompt": "a", "chosen": "b", "rejected": null})");
  expect_refusal(task("dpo", "gpt2", "bad.jsonl", "bad.jsonl"),
                 "bad.jsonl:1: this row has no rejected answer");
}

}  // namespace
}  // namespace lockstep::test
