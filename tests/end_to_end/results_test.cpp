#include <set>

#include <nlohmann/json.hpp>

#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"

namespace lockstep::test {
namespace {

/// expected.json has what `transformers` and `torch.optim` computed: see tests/parity/record_training.py.
class SameAsPyTorch : public Training,
                      public ::testing::WithParamInterface<std::tuple<std::string, std::string>> {};

TEST_P(SameAsPyTorch, ForTenStepsAndTheEvaluation) {
  const auto& [family, recipe] = GetParam();
  const auto recorded = nlohmann::json::parse(read_file(scratch / "expected.json")).at(family + "_" + recipe);
  scratch.write("job.yaml", recorded.at("config").dump());
  // Between them, the recipes cover both paths, alone and over two ranks.
  train(Words{"save_folder=run", recipe == "sgd" ? "fused_kernels=false" : "fused_kernels=true"} +
        workers(recipe == "clipped_sgd" ? 2 : 1));

  const std::vector<Row> ours = steps();
  ASSERT_EQ(ours.size(), 10U);
  for (std::size_t step = 0; step < ours.size(); ++step) {
    const Row expected = recorded.at("steps").at(step);
    expect_same(ours[step], expected);
    EXPECT_NEAR(ours[step].at("train/lr"), expected.at("train/lr"), 1e-15);
  }
  expect_same(metrics_rows(scratch / "run", "eval/loss").back(), recorded.at("eval"));
}

INSTANTIATE_TEST_SUITE_P(Families, SameAsPyTorch,
                         ::testing::Combine(::testing::Values("bert", "roberta", "distilbert"),
                                            ::testing::Values("adamw", "sgd", "clipped_sgd")),
                         [](const auto& it) { return std::get<0>(it.param) + "_" + std::get<1>(it.param); });

TEST_F(Training, GivesTheSameRunOnEveryLayout) {
  train({"save_folder=expected"});
  ASSERT_EQ(steps("expected").size(), 30U);
  EXPECT_EQ(steps("expected")[5].at("train/samples"), 1);
  for (const int count : {1, 2, 3}) {
    for (const std::string size : {"1", "4", "8"}) {
      const std::string run = std::to_string(count) + "x" + size;
      train(Words{"save_folder=" + run, "device_train_microbatch_size=" + size} + workers(count));
      expect_same_run(run, "expected");
      EXPECT_EQ(metrics_rows(scratch / run, "eval/loss").back().at("eval/samples"), 7);
      EXPECT_EQ(steps(run).at(20).at("train/lr"), steps("expected").at(20).at("train/lr"));
    }
  }
}

TEST_F(Training, GivesTheSameRunWithSgdWhichShowsAnyWrongScale) {
  const Words sgd{"model.pretrained_model_name=roberta", "train_loader.label_column=score", "algorithms={}",
                  "optimizer={name: sgd, lr: 0.005}"};
  train(sgd + Words{"save_folder=expected"});
  train(sgd + Words{"device_train_microbatch_size=2"} + workers(3));
  expect_same_run("run", "expected");
}

TEST_F(Training, GivesTheSameRunWithFewerRowsThanWorkers) {
  const Words lines = split(read_file(scratch / "train.tsv"), '\n');
  for (const int rows : {1, 2, 7, 13}) {
    const std::string name = std::to_string(rows);
    scratch.write(name + ".tsv", join(std::span(lines).first(rows + 1), "\n"));
    const Words arguments{"train_loader.path=" + name + ".tsv", "global_train_batch_size=6",
                          "max_duration=3ep"};
    train(arguments + Words{"save_folder=alone-" + name});
    train(arguments + Words{"save_folder=three-" + name} + workers(3));
    expect_same_run("three-" + name, "alone-" + name);
  }
}

TEST_F(Training, ScalesAShortLastBatchLikeAnyOther) {
  std::string rows = "first\tsecond\tkind\n";
  for (int row = 0; row < 11; ++row) rows += "old mills\therons wait\tbird\n";
  scratch.write("same.tsv", rows);
  train(Words{"train_loader.path=same.tsv", "optimizer.lr=0", "max_duration=1ep",
              "device_train_microbatch_size=2",
              "model.model_config={hidden_dropout_prob: 0, attention_probs_dropout_prob: 0}"} +
        workers(2));
  const std::vector<Row> both = steps();
  ASSERT_EQ(both.size(), 2U);
  expect_same(both[1], {{"train/samples", 3},
                        {"train/loss", both[0].at("train/loss")},
                        {"train/grad_norm", both[0].at("train/grad_norm")}});
}

TEST_F(Training, GivesTheSameRunOnTheReferencePathAndUnderDebug) {
  train({"save_folder=expected"});
  train(Words{"save_folder=reference", "fused_kernels=false"} + workers(2));
  expect_same_run("reference", "expected");
  EXPECT_THAT(train({"save_folder=debug", "--debug"}), HasSubstr("debug: step 1"));
  expect_same_run("debug", "expected");
}

TEST_F(Training, DrawsNewDropoutMasksInEachStepButNoneInEvaluation) {
  scratch.write("same.tsv", "first\tsecond\tkind\nold mills\therons wait\tbird\n");
  train({"train_loader.path=same.tsv", "optimizer.lr=0", "max_duration=2ba"});
  const std::vector<Row> evaluations = metrics_rows(scratch / "run", "eval/loss");
  EXPECT_GT(std::abs(steps().at(0).at("train/loss") - steps().at(1).at("train/loss")), 1e-3);
  EXPECT_EQ(evaluations.at(0).at("eval/loss"), evaluations.at(1).at("eval/loss"));
}

TEST_F(Training, LearnsTheDemoTask) {
  const Outcome outcome =
      Job(source_path(""),
          Words{"train", "configs/demo.yaml", "save_folder=" + (scratch / "run").string()} + workers(2))
          .wait();
  ASSERT_EQ(outcome.status, 0) << outcome.output;
  EXPECT_GT(metrics_rows(scratch / "run", "eval/loss").back().at("eval/accuracy"), 0.95);
  const auto saved = nlohmann::json::parse(read_file(scratch / "run/final/config.json"));
  EXPECT_EQ(saved.at("id2label").dump(), R"({"0":"billing","1":"defect","2":"delivery"})");
}

TEST_F(Training, StartsTheOutputLayerFreshOnlyForOtherLabels) {
  EXPECT_THAT(train({"max_duration=1ba"}), Not(HasSubstr("Starting fresh")));
  EXPECT_THAT(train({"max_duration=1ba", "save_folder=other", "model.labels=[bird, stone, water, mill]"}),
              HasSubstr("Starting fresh: classifier\n"));
}

TEST_F(Training, TakesTheClassesFromTheDataAndKeepsOnlyAHeadThatHasThem) {
  scratch.write("ids.tsv", "first\tsecond\tkind\nold\tmills\t0\nthe\triver\t1\nold\tstones\t2\n");
  const Words ids{"train_loader.path=ids.tsv", "eval_loader.path=ids.tsv",
                  "model.use_pretrained_labels=false"};
  EXPECT_THAT(train(ids + Words{"max_duration=2ba", "scheduler.t_warmup=0ba"}),
              HasSubstr("Starting fresh: classifier\n"));
  const auto saved = nlohmann::json::parse(read_file(scratch / "run/final/config.json"));
  EXPECT_EQ(saved.at("id2label").dump(), R"({"0":"0","1":"1","2":"2"})");

  train(ids + Words{"model.pretrained_model_name=run/final", "optimizer.lr=0", "save_folder=next"});
  EXPECT_TRUE(weights("next") == weights());

  // As many classes under other names are other classes.
  EXPECT_THAT(train({"model.pretrained_model_name=run/final", "model.use_pretrained_labels=false",
                     "max_duration=1ba", "save_folder=named"}),
              HasSubstr("Starting fresh: classifier\n"));

  // A model from load_path has no say either, so the integers are not taken for ids of its names.
  EXPECT_THAT(train(ids + Words{"load_path=named/final", "max_duration=1ba", "save_folder=loaded"}),
              HasSubstr("Starting fresh: classifier\n"));
  EXPECT_EQ(nlohmann::json::parse(read_file(scratch / "loaded/final/config.json")).at("id2label"),
            saved.at("id2label"));

  // The data's names are the fixture's in another order, which must not change a score.
  train({"max_duration=1ba", "eval_on_start=true", "save_folder=stored"});
  train(
      {"max_duration=1ba", "eval_on_start=true", "save_folder=sorted", "model.use_pretrained_labels=false"});
  EXPECT_NEAR(metrics_rows(scratch / "sorted", "eval/loss").front().at("eval/loss"),
              metrics_rows(scratch / "stored", "eval/loss").front().at("eval/loss"), 1e-6);
}

TEST_F(Training, GrowsTheEmbeddingsForALargerTokenizer) {
  EXPECT_THAT(train({"max_duration=1ba", "tokenizer_name=bytes"}), HasSubstr("the embedding table grows"));
  EXPECT_EQ(nlohmann::json::parse(read_file(scratch / "run/final/config.json")).at("vocab_size"), 260);
}

TEST_F(Training, DryRunDescribesTheRunAndWritesNothing) {
  const FileSet before = contents(scratch.path());
  EXPECT_THAT(
      train(Words{"--dry-run"} + workers(3)),
      AllOf(HasSubstr("global_train_batch_size: 8"), HasSubstr("30 in all, 6 per epoch, 3 of warm-up"),
            HasSubstr("rank 2: "), HasSubstr("Memory estimate")));
  EXPECT_TRUE(contents(scratch.path()) == before);
  EXPECT_FALSE(fs::exists(scratch / "run"));
}

TEST_F(Training, ListensOnLoopbackOnly) {
  const Job job(scratch.path(), command(Words{"max_duration=100000ep"} + workers(2)));
  ASSERT_TRUE(eventually([&] { return !steps().empty(); }));
  std::vector<pid_t> processes = job.children();
  processes.push_back(job.pid());
  std::set<std::string> sockets;
  for (const pid_t pid : processes) {
    for (const auto& entry : fs::directory_iterator("/proc/" + std::to_string(pid) + "/fd")) {
      std::error_code closed;
      sockets.insert(fs::read_symlink(entry, closed));
    }
  }
  std::vector<std::string> addresses;
  const std::string table =
      read_file("/proc/net/tcp") + (fs::exists("/proc/net/tcp6") ? read_file("/proc/net/tcp6") : "");
  for (const std::string& line : split(table, '\n')) {
    Words fields = split(line, ' ');
    std::erase(fields, "");
    const bool listening = fields.size() > 9 && fields[3] == "0A";
    if (listening && sockets.contains("socket:[" + fields[9] + "]"))
      addresses.push_back(split(fields[1], ':')[0]);
  }
  EXPECT_GE(addresses.size(), 3U);  // the store, and Gloo on each rank
  EXPECT_THAT(addresses, ::testing::Each("0100007F"));
}

}  // namespace
}  // namespace lockstep::test
