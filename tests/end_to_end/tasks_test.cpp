#include <nlohmann/json.hpp>

#include "tests/end_to_end/language.hpp"
#include "worker/checkpoint/safetensors_header.hpp"

namespace lockstep::test {
namespace {

class EveryTask : public Language, public ::testing::WithParamInterface<std::string> {
 protected:
  const Words arguments = tasks().at(GetParam());
};

TEST_P(EveryTask, IsTheSameOnAnyLayoutAndResumesBitForBit) {
  train(arguments + Words{"save_folder=one"});
  const Words two = arguments + workers(2) + Words{"device_train_microbatch_size=1"};
  train(two + Words{"save_folder=two"});
  expect_same_run("two", "one");
  train(arguments + workers(3) + Words{"optimizer.shard=true", "model.gradient_checkpointing=true"});
  expect_same_run("run", "one");

  train(two + Words{"save_folder=resumed", "--resume", "two/checkpoints/step-00000005"});
  EXPECT_TRUE(contents(scratch / "resumed/final") == contents(scratch / "two/final"));
  EXPECT_NEAR(evaluated(arguments), last("eval/loss"), 1e-4 * last("eval/loss"));
}

INSTANTIATE_TEST_SUITE_P(Tasks, EveryTask, ::testing::ValuesIn(Language::task_names_for_turn(0)),
                         [](const auto& it) { return it.param; });

using EveryShardedTask = EveryTask;

TEST_P(EveryShardedTask, IsTheSameShardedAndResumesBitForBit) {
  const std::string& eval_path = *std::ranges::find_if(
      arguments, [](const std::string& word) { return word.starts_with("eval_loader.path="); });
  const Words tested = arguments + Words{"test" + eval_path.substr(4), "save_overwrite=true"};
  train(tested + Words{"save_folder=one"});
  for (const int count : shard_counts(GetParam())) {
    const Words sharded = tested + workers(count) +
                          Words{"model.shard=true", "device_train_microbatch_size=2",
                                fmt::format("model.gradient_checkpointing={}", count == 3)};
    train(sharded);
    expect_same_run("run", "one");
    const FileSet unbroken = contents(scratch / "run/final");
    train(sharded + Words{"--resume", "run/checkpoints/step-00000005"});
    EXPECT_TRUE(contents(scratch / "run/final") == unbroken);
  }
}

INSTANTIATE_TEST_SUITE_P(Tasks, EveryShardedTask, ::testing::ValuesIn(Language::task_names_for_turn(1)),
                         [](const auto& it) { return it.param; });

class Tasks : public Language {
 protected:
  Words tensors(const std::string& file) const {
    Words names;
    for (const auto& [name, entry] : read_safetensors_header(File::open(scratch / file)))
      names.push_back(name);
    return names;
  }
};

TEST_F(Tasks, RanksWithoutASampleAndStepsWithoutATargetChangeNothing) {
  for (const Words& arguments :
       {pairs(), causal("gpt2"), reweighted(), masked("bert") + Words{"mlm.probability=0.01"}}) {
    const Words tiny = arguments + Words{"global_train_batch_size=2", "max_duration=6ba",
                                         "train_loader.shuffle=false", "save_overwrite=true"};
    train(tiny + Words{"save_folder=expected"});
    train(tiny + workers(3));
    expect_same_run("run", "expected");
  }
  EXPECT_THAT(steps(), ::testing::Contains(::testing::Contains(::testing::Pair("train/grad_norm", 0))));
}

TEST_F(Tasks, AStepThatRunsOutOfMemoryBeforeItsEmbeddingsAreGatheredIsRedone) {
  const Words arguments = views() + workers(2) + Words{"max_duration=3ba"};
  train(arguments + Words{"save_folder=expected"});
  EXPECT_THAT(train(arguments + Words{"max_memory=700kB"}), HasSubstr("out of memory in step 1; redoing it"));
  expect_same_run("run", "expected");
}

TEST_F(Tasks, LocalNegativesAreThoseOfTheMicroBatch) {
  const Words arguments = pairs() + Words{"max_duration=3ba", "save_overwrite=true"};
  train(arguments + Words{"save_folder=expected"});
  train(arguments + Words{"contrastive.negatives=local"});
  expect_same_run("run", "expected");
  train(arguments + Words{"contrastive={negatives: local, scale: 1}", "device_train_microbatch_size=2"});
  EXPECT_NEAR(steps().front().at("train/loss"), std::log(2), 0.1);  // a fresh model's guess between two
  expect_refusal(arguments + Words{"contrastive.negatives=local", "device_train_microbatch_size=1"},
                 "negatives are the other rows");
  expect_refusal(arguments + Words{"global_train_batch_size=1"}, "negatives are the other rows");
}

TEST_F(Tasks, WithAlphaOneThereIsNoSecondView) {
  const Words arguments = views() + Words{"max_duration=1ba"};
  train(arguments + Words{"save_folder=both"});
  train(arguments + Words{"contrastive.alpha=1"});
  const Row row = steps().front();
  EXPECT_EQ(2 * row.at("train/tokens"), steps("both").front().at("train/tokens"));
  EXPECT_NEAR(row.at("train/loss"), row.at("train/mlm_loss") + row.at("train/next_segment_loss"), 1e-6);
  EXPECT_FALSE(row.contains("train/contrastive_loss"));
}

TEST_F(Tasks, APretrainedModelOfOurOwnTypeIsFineTunedFromItsCheckpoint) {
  train(tasks().at("mosaic_bert") + Words{"save_folder=pretrained"});
  const std::string output =
      train({"load_path=pretrained/checkpoints/step-00000010",
             "train_loader={path: train.tsv, text_columns: [first], label_column: kind}"});
  EXPECT_THAT(output, HasSubstr("Starting fresh: bert.pooler.dense, classifier\n"));
}

TEST_F(Tasks, ALoraCheckpointHoldsOnlyAdaptersAndNeedsTheSameBase) {
  const Words arguments = causal("gpt2") + Words{"model.lora.rank=2", "test_loader.path=dev.jsonl"};
  train(arguments);
  const std::string checkpoint = "run/checkpoints/step-00000012";
  EXPECT_FALSE(fs::exists(scratch / checkpoint / "model.safetensors"));
  for (const char* file : {"/adapter_model.safetensors", "/optimizer.safetensors"})
    EXPECT_THAT(tensors(checkpoint + file), ::testing::Each(HasSubstr(".lora_")));
  EXPECT_THAT(tensors("run/final/model.safetensors"), ::testing::Each(Not(HasSubstr("lora"))));
  EXPECT_EQ(tensors("run/final/adapter/adapter_model.safetensors"),
            tensors(checkpoint + "/adapter_model.safetensors"));
  EXPECT_NEAR(last("test/loss"), last("eval/loss"), 1e-4);
  EXPECT_NEAR(evaluated(arguments + Words{"load_path=" + checkpoint}), last("eval/loss"), 1e-4);

  train(arguments + Words{"max_duration=13ba"});  // which replaces final/
  EXPECT_FALSE(fs::exists(scratch / "run/set-aside-1"));

  fs::create_directory(scratch / "moved");
  for (const char* name : {"gpt2", "run", "job.yaml", "instructions.jsonl", "dev.jsonl"})
    fs::rename(scratch / name, scratch / "moved" / name);
  const auto moved = [&](const std::string& verb, const std::string& more) {
    return Job(scratch / "moved", Words{verb, "job.yaml", more} + arguments).wait();
  };
  EXPECT_EQ(moved("train", "max_duration=14ba").status, 0);
  EXPECT_EQ(moved("eval", "load_path=run/final/adapter").status, 0);

  std::string base = read_file(scratch / "moved/gpt2/model.safetensors");
  base[base.size() - 40] ^= 1;
  scratch.write("moved/gpt2/model.safetensors", base);
  EXPECT_THAT(moved("train", "max_duration=15ba").errors(),
              ElementsAre(HasSubstr("it has other weights now")));
  EXPECT_THAT(moved("eval", "load_path=run/final/adapter").errors(),
              ElementsAre(HasSubstr("holds adapters for other weights")));
  fs::remove_all(scratch / "moved/gpt2");
  EXPECT_THAT(moved("train", "max_duration=15ba").errors(), ElementsAre(HasSubstr("it is not there")));
}

TEST_F(Tasks, AnAdapterCarriesItsHeadAndItsClasses) {
  for (const char* name : {"lora_classifier", "lora_tagger"}) {
    const Words arguments = tasks().at(name) + Words{"save_overwrite=true"};
    train(arguments);
    EXPECT_THAT(tensors("run/final/adapter/adapter_model.safetensors"),
                ::testing::Contains("base_model.model.classifier.weight"));
    for (const std::string folder : {"final/adapter", "checkpoints/step-00000012"})
      EXPECT_NEAR(evaluated(arguments + Words{"load_path=run/" + folder}), last("eval/loss"), 1e-4)
          << name << folder;
  }
}

TEST_F(Tasks, LoraRefusesToFreezeWeightsThatStartFresh) {
  train(masked("bert") + Words{"max_duration=1ba", "save_folder=no_pooler"});
  const Words arguments = classified("no_pooler/final") + Words{"model.lora.rank=2", "max_duration=1ba"};
  expect_refusal(arguments, "add bert.pooler.dense to model.lora.modules_to_save");
  train(arguments + Words{"model.lora.modules_to_save=[bert.pooler.dense]"});
}

TEST_F(Tasks, ADecoderClassifierIsSavedWithOnePadTokenInItsConfigAndItsTokenizer) {
  train(classified("gpt2") + Words{"max_duration=1ba"});
  const auto saved = [&](const char* name) {
    return nlohmann::json::parse(read_file(scratch / "run/final" / name));
  };
  EXPECT_EQ(saved("config.json").at("architectures").at(0), "GPT2ForSequenceClassification");
  EXPECT_EQ(saved("config.json").at("pad_token_id"), saved("config.json").at("eos_token_id"));
  EXPECT_EQ(saved("tokenizer_config.json").at("pad_token"), "<|endoftext|>");
}

TEST_F(Tasks, AnAdapterKeepsItsLayoutAndADryRunCountsTheFrozenWeights) {
  const Words lora = causal("gpt2") + Words{"model.lora.rank=2"};
  EXPECT_THAT(train(lora + Words{"--dry-run"}), HasSubstr(" frozen ones"));
  train(lora + Words{"causal_lm.chat_template=plain", "max_duration=2ba"});
  EXPECT_NEAR(evaluated(lora + Words{"load_path=run/final/adapter"}), last("eval/loss"), 1e-4);
}

TEST_F(Tasks, NamedColumnsServePredictionAndLaterChatsGetRoles) {
  scratch.write("rows.csv", "question,answer\nold river,red mills\nthe stones,herons\n");
  train(task("causal_lm", "gpt2", "rows.csv", "rows.csv") +
        Words{"train_loader={format: prompt, text_columns: [question, answer]}", "max_duration=1ba"});
  const auto predicted = [&](const Words& keys) {
    const Outcome outcome =
        Job(scratch.path(), Words{"predict", "run", "rows.csv", "-o", "out.jsonl", "max_new_tokens=3"} + keys)
            .wait();
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return read_file(scratch / "out.jsonl");
  };
  const std::string expected = predicted({"format=prompt", "text_columns=[question]"});
  EXPECT_EQ(predicted({}), expected);
  EXPECT_EQ(predicted({"format=prompt", "text_columns=[question, answer]"}), expected);

  scratch.write("chat.jsonl",
                R"({"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]})");
  EXPECT_THAT(train({"task=causal_lm", "load_path=run/final", "train_loader.path=chat.jsonl",
                     "save_folder=chat", "max_duration=1ba"}),
              HasSubstr("chats get the template `plain`"));
  EXPECT_THAT(read_file(scratch / "chat/final/tokenizer_config.json"), HasSubstr("###Human: "));
}

TEST_F(Tasks, AFileOfWeightZeroGivesNoSecondSegment) {
  const Words mixed =
      views() + Words{"train_loader={path: [out.txt, text.txt], weights: {out.txt: 0, text.txt: 1}}",
                      "max_duration=3ba"};
  for (const std::string word : {"river", "stones"}) {
    std::string text;
    for (int row = 0; row < 99; ++row) text += word + " " + word + "\n\n";
    scratch.write("out.txt", text);
    train(mixed + Words{"save_folder=" + word});
  }
  EXPECT_TRUE(weights("river") == weights("stones"));
}

TEST_F(Tasks, AModelIsScoredAndContinuedWithItsChanges) {
  const Words changed = masked("bert") + Words{"algorithms.alibi={}", "max_duration=1ba", "optimizer.lr=0"};
  train(changed);
  EXPECT_NEAR(evaluated(changed + Words{"load_path=bert"}), last("eval/loss"), 1e-4);

  train(pairs() + Words{"contrastive.projection=true", "max_duration=1ba", "save_folder=first"});
  train(pairs() + Words{"load_path=first/final", "max_duration=1ba", "save_folder=second"});
  EXPECT_EQ(tensors("second/final/model.safetensors"), tensors("first/final/model.safetensors"));
}

TEST_F(Tasks, LearnedWeightsAreTheBestStepsAndServeAsTheMixOfAnotherRun) {
  train(reweighted() + Words{"save_best={metric: eval/perplexity, mode: max}"});  // the first evaluation
  const auto learned = nlohmann::json::parse(read_file(scratch / "run/final/weights.json"));
  EXPECT_EQ(steps().front().at("weights/noisy.jsonl"), 0.5);
  EXPECT_EQ(steps().at(1).at("weights/noisy.jsonl"), 0.5);  // the two models start alike
  EXPECT_NEAR(learned.at("noisy.jsonl"), steps().at(6).at("weights/noisy.jsonl"), 1e-6);
  EXPECT_THAT(read_file(scratch / "run/report.html"), HasSubstr("Weights of the sources"));
  EXPECT_EQ(tensors("run/final/model.safetensors"),
            tensors("run/checkpoints/step-00000012/model.safetensors"));
  train(task("causal_lm", "gpt2", "[noisy.jsonl, instructions.jsonl]", "dev.jsonl") +
        Words{"train_loader.weights=run/final/weights.json", "save_folder=mixed"});
  train(reweighted() + Words{"optimizer.lr=1e-4", "--resume", "run/checkpoints/step-00000010"});
}

TEST_F(Tasks, TheBestPerplexityIsTheLowest) {
  EXPECT_THAT(train(causal("gpt2") + Words{"save_best.metric=eval/perplexity"}),
              HasSubstr(", after step 12"));
}

TEST_F(Tasks, SettingsThatDoNotFitTheTaskAreNamed) {
  expect_refusal(masked("bert") + Words{"model.lora.target_modules=[all-linear, query]"},
                 "beside all-linear");
  expect_refusal(causal("gpt2") + Words{"model={lora: {}, lisa: {}}"}, "exclude each other");
  expect_refusal(causal("gpt2") + Words{"model.num_labels=2"}, "is for task: classification");
  expect_refusal(masked("bert") + Words{"model.use_pretrained_labels=false"}, "is for task: classification");
  expect_refusal(causal("gpt2") + Words{"task=reweight"}, "'val_loader.path' is required");
  expect_refusal(views() + Words{"train_loader.max_rows=1"}, "gives train_loader only one");
  expect_refusal(reweighted() + Words{"train_loader.path=noisy.jsonl"}, "a file for each source");
  expect_refusal(reweighted() + Words{"train_loader.max_rows=1", "max_seq_len=50"},
                 "needs rows of each source");
  expect_refusal(masked("bert") + Words{"mlm.eval_probability=1e-6"}, "raise mlm.eval_probability");
  expect_refusal(masked("bert") + Words{"tokenizer_name=gpt2"}, "the tokenizer has no mask token");
}

}  // namespace
}  // namespace lockstep::test
