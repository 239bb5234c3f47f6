#include <nlohmann/json.hpp>

#include "common/config/config.hpp"
#include "tests/end_to_end/language.hpp"

namespace lockstep::test {
namespace {

class InitRecipe : public Language {
 protected:
  Config recipe(const std::string& data, const Words& more = {}) {
    fs::remove(scratch / "c.yaml");
    const Outcome outcome = Job(scratch.path(), Words{"init", data, "--output", "c.yaml"} + more).wait();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    log = outcome.output;
    return load_config(scratch / "c.yaml", {}, ConfigUse::train).config;
  }

  /// Writes rows of that text, and returns the file's name.
  std::string labelled(int rows, int classes, const std::string& text = "the old mills") const {
    std::string all = "text\tlabel\n";
    for (int row = 0; row < rows; ++row) {
      all += text;
      for (int rest = row; rest > 0; rest /= 2) all += rest % 2 == 0 ? " a" : " ?";  // tokens that differ
      all += fmt::format("\tc{}\n", row % classes);
    }
    scratch.write("rows.tsv", all);
    return "rows.tsv";
  }

  /// The fixture `from` with another config.json. `init` reads no weights.
  Words model_like(const std::string& from, const nlohmann::json& changes) const {
    fs::copy(scratch / from, scratch / "changed",
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
    nlohmann::json config = nlohmann::json::parse(read_file(scratch / from / "config.json"));
    config.update(changes);
    scratch.write("changed/config.json", config.dump());
    return {"model.pretrained_model_name=changed"};
  }

  const Words bert{"model.pretrained_model_name=bert"};
  std::string log;
};

TEST_F(InitRecipe, TakesALengthThatTheModelCanAndKeepsTheBestModel) {
  const Config config = recipe(labelled(40, 2), bert);
  EXPECT_EQ(config.max_seq_len, 50);
  EXPECT_EQ(config.save_best.metric, "eval/accuracy");
  EXPECT_THAT(read_file(scratch / "c.yaml"),
              HasSubstr("max_seq_len: 50  # the model's limit; it cuts no row"));
  EXPECT_THAT(log, Not(HasSubstr("warning")));
  const Outcome trained = Job(scratch.path(), {"train", "c.yaml"}).wait();
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_EQ(metrics_rows(scratch / "runs/c", "eval/accuracy").front().at("step"), 0);
}

TEST_F(InitRecipe, GivesFewRowsAndManyClassesMoreEpochs) {
  const auto epochs = [&](int rows, int classes) {
    return to_string(recipe(labelled(rows, classes), bert).max_duration);
  };
  EXPECT_EQ(epochs(1800, 2), "3ep");
  EXPECT_EQ(epochs(1800, 77), "10ep");
  EXPECT_EQ(epochs(100, 2), "20ep");
  const Config large = recipe(labelled(100'000, 2), bert);
  EXPECT_EQ(to_string(large.max_duration), "2ep");
  EXPECT_EQ(large.global_train_batch_size, 32);
  EXPECT_EQ(large.eval_loaders.at(0).fraction, 0.02);
}

TEST_F(InitRecipe, LowersTheRateForALargerModelAndRaisesItForLoraAndANewHead) {
  const Words base = model_like("bert", {{"hidden_size", 768}, {"num_hidden_layers", 12}});
  const Config full = recipe(labelled(40, 2), base);
  EXPECT_EQ(full.optimizer.lr, 4e-5);
  EXPECT_EQ(full.optimizer.head_lr_factor, 10);
  EXPECT_EQ(recipe("rows.tsv", base + Words{"model.lora.rank=8"}).optimizer.lr, 4e-4);
  EXPECT_EQ(recipe("rows.tsv", base + Words{"optimizer.lr=0.5"}).optimizer.lr, 0.5);
  EXPECT_THAT(read_file(scratch / "c.yaml"), HasSubstr("lr: 0.5\n"));
  EXPECT_EQ(
      recipe("rows.tsv", model_like("bert", {{"hidden_size", 1024}, {"num_hidden_layers", 24}})).optimizer.lr,
      2e-5);
}

TEST_F(InitRecipe, RaisesTheRateAndSmoothsTheLabelsForManyClasses) {
  const Words base = model_like("bert", {{"hidden_size", 768}, {"num_hidden_layers", 12}});
  EXPECT_EQ(recipe(labelled(400, 19), base).loss.label_smoothing, 0);
  const Config many = recipe(labelled(400, 20), base);
  EXPECT_EQ(many.optimizer.lr, 8e-5);
  EXPECT_EQ(many.loss.label_smoothing, 0.1);
}

TEST_F(InitRecipe, TrainsTheBodyOfAnotherClassifierLessAndMoreGently) {
  const auto recipe_from = [&](const char* architecture) {
    const Words model = model_like("bert", {{"hidden_size", 768},
                                            {"num_hidden_layers", 12},
                                            {"architectures", {architecture}},
                                            {"id2label", {{"0", "yes"}, {"1", "no"}}}});
    return recipe(labelled(600, 2), model + Words{"model.use_pretrained_labels=false"});
  };
  const Config plain = recipe_from("BertForMaskedLM");
  EXPECT_EQ(to_string(plain.max_duration), "9ep");
  EXPECT_EQ(plain.optimizer.lr, 4e-5);
  const Config tuned = recipe_from("BertForSequenceClassification");
  EXPECT_EQ(to_string(tuned.max_duration), "4ep");
  EXPECT_EQ(tuned.optimizer.lr, 2e-5);
  EXPECT_EQ(tuned.optimizer.head_lr_factor, 10);
}

TEST_F(InitRecipe, WritesNothingForRowsThatTrainWouldRefuse) {
  scratch.write("bad.tsv", read_file(scratch / labelled(1800, 77)) + "the river\t\n");
  const Outcome refused = Job(scratch.path(), Words{"init", "bad.tsv"} + bert).wait();
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.errors(), ElementsAre(HasSubstr("bad.tsv:1802")));
  EXPECT_FALSE(fs::exists(scratch / "bad.yaml"));
  EXPECT_EQ(to_string(recipe("bad.tsv", bert + Words{"train_loader.on_bad_row=skip"}).max_duration), "10ep");
}

TEST_F(InitRecipe, FitsASampleAndNotItsFile) {
  const Config sample = recipe(labelled(30'000, 2), bert + Words{"train_loader.max_rows=300"});
  EXPECT_EQ(sample.global_train_batch_size, 16);
  EXPECT_EQ(sample.eval_loaders.at(0).fraction, 0.1);
}

TEST_F(InitRecipe, NamesTheColumnsThatItLeavesOutAndNumbersThatItTakesForClasses) {
  std::string rows = "\"a\ntitle\",text,label\n";
  for (int row = 0; row < 60; ++row)
    rows += fmt::format("t,the {},{}\n", join(Words(row, "a"), " "), 20 + row % 12);
  scratch.write("ages.csv", rows);
  recipe("ages.csv", bert);
  EXPECT_THAT(read_file(scratch / "c.yaml"),
              AllOf(HasSubstr("# not used: a"), HasSubstr("# 12 classes; for amounts")));
}

TEST_F(InitRecipe, SpeedsUpANewHeadForLargeLabelsAndRefusesThoseThatItCannotReach) {
  scratch.write("marks.csv", "text,label\nthe mills,55.5\nthe river,60\nold stones,65\n");
  EXPECT_EQ(recipe("marks.csv", bert).optimizer.head_lr_factor, 200);
  scratch.write("prices.csv", "text,label\nthe mills,100000.5\nthe river,300000\nold stones,200000\n");
  const Outcome refused = Job(scratch.path(), Words{"init", "prices.csv"} + bert).wait();
  EXPECT_THAT(refused.errors(), ElementsAre(HasSubstr("which a new head cannot reach")));
}

TEST_F(InitRecipe, JudgesARerankerByItsRankingOnlyIfThereIsSomethingToRank) {
  const auto metric = [&](int passages) {
    std::string rows = "query,passage,label\n";
    for (int row = 0; row < 40; ++row)
      rows += fmt::format("the {},old {},{}\n", join(Words(row / passages, "a"), " "), row, row % 2);
    scratch.write("rerank.csv", rows);
    return recipe("rerank.csv", bert).save_best.metric;
  };
  EXPECT_EQ(metric(2), "eval/ndcg_at_10");
  EXPECT_EQ(metric(1), "eval/auc");
}

TEST_F(InitRecipe, FindsLongRowsAtTheEndOfTheFile) {
  std::string rows;
  for (int row = 0; row < 310; ++row) {
    const std::string instruction = row < 300 ? "wait" : join(Words(700, "a"), " ");
    rows += nlohmann::json{{"instruction", instruction}, {"output", std::to_string(row)}}.dump() + "\n";
  }
  scratch.write("long.jsonl", rows);
  EXPECT_EQ(recipe("long.jsonl", model_like("llama", {{"max_position_embeddings", 32768}})).max_seq_len,
            2048);
}

TEST_F(InitRecipe, AddsTheMemorySaversThatALargeModelNeeds) {
  const Words large = model_like("llama", {{"hidden_size", 4096},
                                           {"num_hidden_layers", 32},
                                           {"head_dim", 128},
                                           {"num_attention_heads", 32},
                                           {"num_key_value_heads", 8},
                                           {"intermediate_size", 14336},
                                           {"dtype", "bfloat16"}}) +
                      Words{"device=gpu"};
  const Config roomy = recipe("instructions.jsonl", large + Words{"max_memory=24GB"});
  EXPECT_TRUE(roomy.model.lora.enabled);
  EXPECT_EQ(roomy.model.quantization, Quantization::none);
  EXPECT_EQ(roomy.optimizer.lr, 2e-4);
  EXPECT_EQ(recipe("instructions.jsonl", large + Words{"max_memory=8GB"}).model.quantization,
            Quantization::nf4);
}

TEST_F(InitRecipe, ChoosesTheModelByTheLanguageAndTheDevice) {
  const auto model = [&](const std::string& text, const std::string& device) {
    return recipe(labelled(50, 2, text), {"device=" + device}).model.pretrained_model_name;
  };
  EXPECT_EQ(model("where is the card that I ordered", "cpu"), "sentence-transformers/all-MiniLM-L6-v2");
  EXPECT_THAT(log, HasSubstr("warning: the length, the rate and the duration are not fitted"));  // offline
  EXPECT_EQ(model("where is the card that I ordered", "gpu"), "FacebookAI/roberta-base");
  EXPECT_EQ(model("wo ist die Karte die ich bestellt habe", "gpu"), "FacebookAI/xlm-roberta-base");
  EXPECT_THAT(model("私のカードはどこですか", "cpu"), HasSubstr("multilingual"));
}

TEST_F(InitRecipe, StartsPairsFromAModelThatComparesTextsUnlessTheUserChoosesAny) {
  scratch.write("pairs.csv",
                "premise,hypothesis,label\nold,mills,0\nthe,mills,0\nthe,river,1\nold,stones,2\n");
  const ModelConfig chosen = recipe("pairs.csv").model;
  EXPECT_EQ(chosen.pretrained_model_name, "cross-encoder/nli-MiniLM2-L6-H768");
  EXPECT_FALSE(chosen.use_pretrained_labels);
  for (const Words& given :
       {bert, Words{"load_path=bert", "load_weights_only=true"}, Words{"model.use_pretrained=false"},
        Words{"model.name=mosaic_bert"}, Words{"tokenizer_name=bert"}}) {
    const ModelConfig model = recipe("pairs.csv", given).model;
    EXPECT_NE(model.pretrained_model_name, chosen.pretrained_model_name) << given.front();
    EXPECT_TRUE(model.use_pretrained_labels) << given.front();
  }
  EXPECT_TRUE(recipe(labelled(50, 2)).model.use_pretrained_labels);
}

TEST_F(InitRecipe, ChoosesATemplateThatHasAPlaceForTools) {
  std::string rows;
  for (int row = 0; row < 10; ++row) {
    rows += fmt::format(R"({{"tools": [{{"name": "f"}}], "messages": [{{"role": "user", "content": "{}"}}, )"
                        R"({{"role": "assistant", "content": "b"}}]}})"
                        "\n",
                        row);
  }
  scratch.write("tools.jsonl", rows);
  const Words model = model_like("llama", {{"max_position_embeddings", 2048}});
  const std::string tokens =
      R"(tokenizer.special_tokens.additional_special_tokens=["<|im_start|>", "<|im_end|>"])";
  EXPECT_EQ(recipe("tools.jsonl", model + Words{tokens}).causal_lm.chat_template, ChatTemplateName::chatml)
      << log;
}

}  // namespace
}  // namespace lockstep::test
