#include <nlohmann/json.hpp>

#include "tests/end_to_end/language.hpp"

// tests/parity/test_sentence_transformers.py compares embeddings, losses and scores with that library's.
namespace lockstep::test {
namespace {

class Embeddings : public Language {
 protected:
  /// Gives the fixtures' BERT these modules after its transformer, each with its config.
  void declare(const std::vector<std::pair<std::string, std::string>>& modules) {
    auto list = nlohmann::json::array({{{"path", ""}, {"type", "sentence_transformers.models.Transformer"}}});
    for (const auto& [type, config] : modules) {
      const std::string folder = fmt::format("{}_{}", list.size(), type);
      list.push_back({{"path", folder}, {"type", "sentence_transformers.models." + type}});
      scratch.write("bert/" + folder + "/config.json", config);
    }
    scratch.write("bert/modules.json", list.dump());
  }

  Outcome predict(const Words& arguments) const {
    return Job(scratch.path(), Words{"predict", "-o", "out.jsonl", "--overwrite"} + arguments).wait();
  }
};

TEST_F(Embeddings, AModuleOrSettingThatLockstepLacksIsRefusedByName) {
  const auto expect_both_refuse = [&](const std::string& message) {
    expect_refusal(pairs(), message);
    EXPECT_THAT(predict({"bert", "dev.txt"}).errors(), ElementsAre(HasSubstr(message)));
  };
  declare({{"Pooling", "{}"}, {"LayerNorm", "{}"}});
  expect_both_refuse("has the module LayerNorm");
  declare({{"Pooling", R"({"pooling_mode": "median"})"}});
  expect_both_refuse("pooling_mode is \"median\"");
  declare({{"Pooling", "{}"}, {"Dense", R"({"in_features": 5, "out_features": 2})"}});
  expect_both_refuse("2_Dense takes 5 values");
  declare({{"Pooling", "{}"}, {"Dense", R"({"in_features": 24, "out_features": 2})"}});
  scratch.write("bert/2_Dense/pytorch_model.bin", "");
  expect_both_refuse("2_Dense/pytorch_model.bin");
  scratch.write("bert/sentence_bert_config.json", R"({"query_length": 8})");
  expect_both_refuse("query_length is 8");
  train(classified("bert") + Words{"max_duration=1ba"});
  EXPECT_FALSE(fs::exists(scratch / "run/final/modules.json"));
}

TEST_F(Embeddings, ARunKeepsTheDeclaredLengthAndPromptsWhenItsModelIsGone) {
  declare({{"Pooling", R"({"pooling_mode_cls_token": true})"}});
  scratch.write("bert/sentence_bert_config.json", R"({"max_seq_length": 12})");
  scratch.write("bert/config_sentence_transformers.json",
                R"({"prompts": {"query": "old ", "passage": "red "}})");
  const Words arguments = pairs() + Words{"max_seq_len="};
  EXPECT_THAT(train(arguments + Words{"save_folder=expected"}), HasSubstr("cls pooling"));
  fs::remove_all(scratch / "bert");
  train(arguments + Words{"--resume", "expected/checkpoints/step-00000005"});
  EXPECT_TRUE(contents(scratch / "run/final") == contents(scratch / "expected/final"));
  const auto saved = [&](const char* name) {
    return nlohmann::json::parse(read_file(scratch / "run/final" / name));
  };
  EXPECT_EQ(saved("sentence_bert_config.json").at("max_seq_length"), 12);
  EXPECT_EQ(saved("config_sentence_transformers.json").at("prompts").at("document"), "red ");
  EXPECT_THAT(predict({"run", "dev.txt", "prompt_name=title"}).errors(),
              ElementsAre(HasSubstr("only document, passage, query")));
}

TEST_F(Embeddings, CopiesOfAnAnswerAreOneDocumentAndNoNegatives) {
  scratch.write("same.csv", "question,answer\nold river,mills\nred stones,mills\nherons,mills\n");
  train(task("contrastive", "bert", "same.csv", "same.csv") + Words{"max_duration=1ba"});
  EXPECT_EQ(steps().front().at("train/loss"), 0);
  EXPECT_EQ(last("eval/recall_at_1"), 1);
  EXPECT_EQ(last("eval/samples"), 3);
}

TEST_F(Embeddings, EachEvaluationSetHasTheScoresOfItsKind) {
  const Words sets{
      "eval_loader=[{name: search, path: lists.jsonl}, {name: sts, path: dev.tsv, text_columns: [first, "
      "second]}]",
      "max_duration=1ba", "eval_subset_num_batches=1"};
  train(with_negatives() + sets + Words{"save_best.metric=eval/sts/spearman"});
  EXPECT_EQ(last("eval/search/samples"), 8);
  EXPECT_GT(last("eval/search/ndcg_at_10"), 0);
  expect_refusal(
      with_negatives() + sets + Words{"save_best.metric=eval/search/spearman", "save_folder=other"},
      "eval/search/spearman");
}

TEST_F(Embeddings, WhatAWorkerKeepsOfTheGlobalBatchIsPlannedAndLimited) {
  std::string rows = "query,document\n";
  for (int row = 0; row < 6000; ++row) rows += fmt::format("old {0},red {0}\n", row);
  scratch.write("many.csv", rows);
  const Words arguments = task("contrastive", "bert", "many.csv", "lists.jsonl") +
                          Words{"global_train_batch_size=6000", "max_duration=1ba", "tokenizer_name=bytes"};
  // Twice 12,000 vectors of 24 floats, and two blocks of 2^22 logits. All logits would take 144 MB.
  EXPECT_THAT(train(arguments + Words{"--dry-run"}), HasSubstr("36 MB for the loss over the global batch"));
  EXPECT_THAT(attempt(arguments + Words{"max_memory=2MB"}).errors(),
              ElementsAre(HasSubstr("lower global_train_batch_size")));
  train(arguments + Words{"save_folder=expected"});
  EXPECT_THAT(train(arguments + workers(2) + Words{"max_memory=9MB"}),
              HasSubstr("out of memory in step 1; redoing it"));
  expect_same_run("run", "expected");
}

TEST_F(Embeddings, RowsOrKeysWithNothingToLearnAreRefused) {
  scratch.write("none.csv", "text1,text2,label\nold,red,0\nriver,mills,0\n");
  expect_refusal(task("contrastive", "bert", "none.csv", "none.csv"), "there is no order to learn");
  expect_refusal(pairs("gpt2") + Words{"contrastive.pooling=cls"}, "cannot be pooled there");
  expect_refusal(task("contrastive", "gpt2", "text.txt", "dev.txt"), "needs an encoder");
  expect_refusal(pairs() + Words{"contrastive.scale=-1"}, "must be auto, learned, or a number");
}

TEST_F(Embeddings, AnAdaptersFolderEmbedsAsTheMergedModelAndIsReplacedWhole) {
  const Words arguments =
      pairs() + Words{"model.lora.rank=2", "contrastive={pooling: cls, projection: true}"};
  train(arguments);
  EXPECT_NEAR(evaluated(arguments + Words{"load_path=run/final/adapter"}), last("eval/loss"), 1e-4);
  EXPECT_THAT(train(arguments + Words{"save_overwrite=true", "max_duration=1ba"}),
              Not(HasSubstr("were moved to")));
}

TEST_F(Embeddings, ARerankerCanStartFromAnyEncoderAndIsScoredByQuery) {
  std::string rows = "query,passage,label\n";
  for (const char* query : {"old", "red", "slow", "the", "a"})
    rows += fmt::format("{0},river,1\n{0},mills,0\n{0},stones,0\n", query);
  scratch.write("rerank.csv", rows);
  train(task("classification", "bert", "rerank.csv", "") + Words{"model.problem_type=reranking",
                                                                 "eval_loader.fraction=0.4",
                                                                 "optimizer.lr=0.01", "max_duration=40ba"});
  EXPECT_EQ(last("eval/samples"), 6);
  EXPECT_EQ(last("eval/mrr"), 1);
  EXPECT_EQ(last("eval/ndcg_at_10"), 1);
  EXPECT_EQ(nlohmann::json::parse(read_file(scratch / "run/final/config.json")).at("id2label").size(), 1U);
}

}  // namespace
}  // namespace lockstep::test
