#include "common/text.hpp"
#include "tests/end_to_end/training.hpp"

// tests/parity/test_recipes.py compares optimizers, schedules, losses and metrics with their references.
namespace lockstep::test {
namespace {

class Recipes : public Training {
 protected:
  std::vector<Row> rows(const std::string& key, const std::string& run = "run") const {
    return metrics_rows(scratch / run, key);
  }
};

TEST_F(Recipes, AFineTuningFileInMosaicMlsStyleNeedsOnlyItsDataPaths) {
  scratch.write("job.yaml", R"(
tokenizer_name: bert
max_seq_len: 40
run_name: mosaic
load_path:
model:
  name: hf_bert
  num_labels: 3
  use_pretrained: true
  pretrained_model_name: ${tokenizer_name}
  tokenizer_name: ${tokenizer_name}
  pretrained_checkpoint:
train_loader: {split: train, tokenizer_name: "${tokenizer_name}", max_seq_len: "${max_seq_len}", shuffle: true, drop_last: true, num_workers: 8}
eval_loader: {split: validation, tokenizer_name: "${tokenizer_name}", max_seq_len: "${max_seq_len}", shuffle: true, drop_last: true, num_workers: 8}
scheduler: {name: linear_decay_with_warmup, t_warmup: 0.06dur, alpha_f: 0.0}
optimizer: {name: decoupled_adamw, lr: 1.0e-5, betas: [0.9, 0.98], eps: 1.0e-06, weight_decay: 1.0e-6}
max_duration: 10ep
eval_interval: 1ep
eval_subset_num_batches: -1
global_train_batch_size: 16
seed: 17
device_eval_batch_size: 16
device_train_microbatch_size: 16
precision: amp_bf16
progress_bar: false
log_to_console: true
console_log_interval: 10ba
callbacks:
  speed_monitor: {window_size: 500}
  lr_monitor: {}
loggers:
save_folder: ./{run_name}/ckpt
)");
  scratch.write("rows.csv",
                "sentence,label\n" + join(Words(14, "old mills,0\nherons wait,1\nthe river,2"), "\n"));
  fs::copy(scratch / "rows.csv", scratch / "more.csv");
  expect_refusal({"train_loader.path=rows.csv"}, "rows.csv has no split 'validation'");
  train({"train_loader.path=rows.csv", "eval_loader.path=more.csv"});
  const std::vector<Row> all = steps("mosaic/ckpt");
  ASSERT_EQ(all.size(), 20U);
  EXPECT_EQ(all[1].at("lr-decoupled_adamw/group0"), 1e-5);
  EXPECT_EQ(rows("eval/loss", "mosaic/ckpt").back().at("eval/samples"), 42);
  expect_refusal({"train_loader.dataset.local=c4"}, "MosaicML's pre-training recipes");
}

TEST_F(Recipes, EachFileInConfigsPassesADryRun) {
  fs::create_directory_symlink(source_path("examples"), scratch / "examples");
  fs::create_directory_symlink(source_path("tests/fixtures/language"), scratch / "language");
  std::string preferences = "prompt,chosen,rejected\n";
  for (int row = 0; row < 20; ++row) preferences += "river " + std::to_string(row) + ",runs,waits\n";
  scratch.write("preferences.csv", preferences);
  int checked = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(source_path("configs"))) {
    const std::string recipe = read_file(entry);
    const auto has = [&](const char* text) { return recipe.find(text) != std::string::npos; };
    const std::string rows =
        "{path: train.tsv, subset: null, split: null, text_columns: [first], label_column: kind}";
    const Words labelled{"model.pretrained_model_name=bert", "train_loader=" + rows,
                         "eval_loader.path=dev.tsv", "eval_loader.fraction=0", "eval_loader.split="};
    const Words texts{"model.pretrained_model_name=language/bert", "train_loader.path=language/text.txt"};
    const Words instructions{"model.pretrained_model_name=language/gpt2",
                             "train_loader.path=language/*.jsonl"};
    const Words tagged{"model.pretrained_model_name=language/bert", "train_loader.path=language/tagged.conll",
                       "eval_loader.path=language/dev.conll"};
    const Words preferred{"model.pretrained_model_name=language/gpt2", "train_loader.path=preferences.csv"};
    const Words offline = Words{"max_seq_len=40"} +
                          (has("task: reweight") ? instructions + Words{"val_loader.path=language/dev.jsonl"}
                           : has("task: causal_lm")            ? instructions
                           : has("task: dpo")                  ? preferred
                           : has("task: token_classification") ? tagged
                           : has("task: ")                     ? texts
                                                               : labelled);
    const bool needs_hub = !has("examples/demo/model");
    const Outcome outcome =
        Job(scratch.path(), Words{"train", entry.path(), "--dry-run"} + (needs_hub ? offline : Words{}))
            .wait();
    EXPECT_EQ(outcome.status, 0) << entry << outcome.output;
    EXPECT_THAT(outcome.output, Not(HasSubstr("has no effect"))) << entry;
    ++checked;
  }
  EXPECT_GE(checked, 4);
}

TEST_F(Recipes, AccumulationStepsFixTheGlobalBatchAtTheStart) {
  const Words derived{"global_train_batch_size=", "gradient_accumulation_steps=2",
                      "device_train_microbatch_size=2", "max_duration=1ep"};
  train(derived + workers(2));
  EXPECT_THAT(train(derived + Words{"max_duration=2ep"}), HasSubstr("The global batch stays 8"));
  EXPECT_EQ(steps().size(), 12U);
  EXPECT_EQ(steps().at(6).at("train/samples"), 8);
  EXPECT_THAT(read_file(scratch / "run/config.yaml"), HasSubstr("gradient_accumulation_steps: auto"));
  expect_refusal(derived + Words{"global_train_batch_size=8", "save_folder=other"}, "and 1 worker make 4");
}

TEST_F(Recipes, SubsetsCutEpochsAndEvaluationsTheSameOnAnyLayout) {
  const Words subsets{"train_subset_num_batches=2", "eval_subset_num_batches=2", "global_eval_batch_size=2"};
  train(subsets + Words{"save_folder=expected"});
  train(subsets + workers(3));
  expect_same_run("run", "expected");
  EXPECT_EQ(steps().size(), 10U);
  EXPECT_EQ(rows("eval/loss").back().at("eval/samples"), 4);
}

TEST_F(Recipes, TheBestModelFollowsARunToAnotherFolderButNotToOtherData) {
  const Words best{"save_best={metric: eval/loss, mode: max}", "save_num_checkpoints_to_keep=-1",
                   "save_interval=1ep"};
  train(best + Words{"save_folder=source"});
  train(best + Words{"load_path=source/checkpoints/step-00000030", "load_weights_only=false"});
  EXPECT_TRUE(weights() == weights("source"));
  EXPECT_THAT(train(best + Words{"max_duration=6ep", "eval_loader.path=train.tsv"}),
              AllOf(HasSubstr("the evaluation data has changed"), HasSubstr("after step 36\n")));
  expect_refusal({"save_best.metric=eval/acuracy", "save_folder=other", "--dry-run"}, "this task reports");
}

TEST_F(Recipes, TheTestSetScoresTheBestModelOnceEvenIfItIsAddedLater) {
  const Words best{"save_best={metric: eval/loss, mode: max}"};
  const Words tested = best + Words{"test_loader.path=dev.tsv"};
  train(tested + workers(2));
  const Row worst =
      std::ranges::max(rows("eval/loss"), {}, [](const Row& row) { return row.at("eval/loss"); });
  ASSERT_NE(worst.at("step"), 30);
  ASSERT_EQ(rows("test/loss").size(), 1U);
  EXPECT_NEAR(rows("test/loss")[0].at("test/loss"), worst.at("eval/loss"), 1e-6);
  EXPECT_THAT(train(tested), HasSubstr("This run is finished"));

  train(best + Words{"save_folder=later"});
  train(tested + Words{"save_folder=later"});
  expect_same_run("later", "run");
  train(best + Words{"test_loader.path=train.tsv"});
  ASSERT_EQ(rows("test/loss").size(), 1U);
  EXPECT_EQ(rows("test/loss")[0].at("test/samples"), 41);
}

TEST_F(Recipes, LoadPathTakesTheWeightsOrTheWholeStateAndYieldsToTheRunsOwn) {
  train({"save_folder=source", "save_interval=10ba"});
  const Words load{"load_path=source/checkpoints/step-00000010"};
  train(load + Words{"load_weights_only=false", "save_folder=whole"});
  EXPECT_TRUE(weights("whole") == weights("source"));

  train({"model.pretrained_model_name=source/checkpoints/step-00000010", "save_folder=expected"});
  train(load);
  EXPECT_TRUE(weights() == weights("expected"));
  EXPECT_THAT(train(load + Words{"max_duration=6ep"}), HasSubstr("Resuming after step 30"));
  expect_refusal({"load_path=run/final", "save_overwrite=true"}, "which this run starts from");
  expect_refusal({"load_path=source/final", "load_weights_only=false", "save_folder=other"},
                 "not an intact checkpoint");
}

TEST_F(Recipes, EarlyStoppingFinishesTheRunAndKeepsItsCountOverAResume) {
  const Words stopping{"callbacks.early_stopping={patience: 3, min_delta: 10}", "eval_interval=2ba",
                       "save_interval=2ba", "save_num_checkpoints_to_keep=-1"};
  EXPECT_THAT(train(stopping + workers(2)),
              HasSubstr("Stopping early: eval/loss has not improved in 3 evaluations"));
  EXPECT_EQ(steps().size(), 8U);
  EXPECT_THAT(train(stopping), HasSubstr("This run is finished"));

  const std::string finished = weights();
  fs::remove_all(scratch / "run/final");  // as if killed just before it
  train(stopping);
  EXPECT_TRUE(weights() == finished);
  train(stopping + Words{"--resume", "run/checkpoints/step-00000006", "save_folder=resumed"});
  expect_same_run("resumed", "run");
  expect_refusal({"callbacks.early_stopping.monitor=eval/los", "save_folder=other"},
                 "this task reports eval/loss");
}

}  // namespace
}  // namespace lockstep::test
